# Teaches Argo CD when a subnamespace is usable. Merge it into the ConfigMap that is there:
#   kubectl patch configmap argocd-cm -n argocd --type merge --patch-file argocd-health.yaml
data:
  resource.customizations.health.hnc.x-k8s.io_SubnamespaceAnchor: |
    local passing = {Provisioning = true, Adopting = true, Terminating = true}
    local status = obj.status or {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" then
        -- A copy that fails is retried for a few seconds before the anchor says Ok without it.
        local retrying = condition.reason == "PropagationFailed" and status.status ~= "Ok"
        if condition.status == "True" then
          return {status = "Healthy", message = condition.message}
        elseif passing[condition.reason] or retrying then
          return {status = "Progressing", message = condition.message}
        end
        return {status = "Degraded", message = condition.message}
      end
    end
    return {status = "Progressing", message = "Waiting for Hedgerow to report on this anchor"}
