# One sync creates the subnamespace and deploys into it. It needs the health check in argocd-health.yaml.
# Do not add CreateNamespace=true: that would take the name before the anchor does.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: storefront
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/payments.git
    path: storefront
    directory: {recurse: true}
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated: {prune: true, selfHeal: true}
