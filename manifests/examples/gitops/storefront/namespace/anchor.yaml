apiVersion: hnc.x-k8s.io/v1alpha2
kind: SubnamespaceAnchor
metadata:
  name: storefront
  namespace: payments
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    # If this file is pruned, the namespace stays, and a later sync picks it up again.
    hnc.x-k8s.io/deletion-policy: Retain
