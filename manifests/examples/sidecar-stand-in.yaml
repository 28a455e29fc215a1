# Stands in for Istio's Sidecar CRD, so that mesh scoping can be tried on the control plane of `hedgerow dev`.
# Use `kubectl create`, never `apply`: on a cluster with Istio, that would replace the real one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sidecars.networking.istio.io
spec:
  group: networking.istio.io
  scope: Namespaced
  names: {kind: Sidecar, plural: sidecars}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
