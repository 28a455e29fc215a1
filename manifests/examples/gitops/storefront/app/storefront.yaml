apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
  namespace: storefront
data:
  GREETING: Welcome
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: storefront
spec:
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: storefront
          image: registry.example.com/storefront:1.0.0
          envFrom:
            - configMapRef: {name: storefront}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
