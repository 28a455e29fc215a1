# Sends every proxy's outbound access logs to the providers of istio-providers.yaml. Istio allows one mesh-wide
# Telemetry, so if you have one, add this entry to it. In any other namespace it covers that namespace alone.
apiVersion: telemetry.istio.io/v1
kind: Telemetry
metadata:
  name: hedgerow
  namespace: istio-system
spec:
  accessLogging:
    - match:
        mode: CLIENT
      providers:
        - name: hedgerow-http
        - name: hedgerow-tcp
