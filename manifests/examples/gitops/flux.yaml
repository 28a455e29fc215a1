# Flux 2.5 or later. It has no waves, so the workload's Kustomization depends on the anchor's.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: storefront-namespace
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: payments}
  path: ./storefront/namespace
  interval: 10m
  timeout: 2m
  prune: true
  wait: true
  healthCheckExprs:
    - apiVersion: hnc.x-k8s.io/v1alpha2
      kind: SubnamespaceAnchor
      current: >-
        has(status.conditions) && status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
      failed: >-
        has(status.conditions) && status.conditions.exists(c, c.type == 'Ready' && c.status == 'False'
        && !(c.reason in ['Provisioning', 'Adopting', 'Terminating'])
        && !(c.reason == 'PropagationFailed' && status.status != 'Ok'))
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: storefront
  namespace: flux-system
spec:
  dependsOn:
    - name: storefront-namespace
  sourceRef: {kind: GitRepository, name: payments}
  path: ./storefront/app
  interval: 10m
  prune: true
