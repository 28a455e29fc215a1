# Tells Istio where Hedgerow's log receiver is. These are values for Istio's istiod chart; in an IstioOperator they go
# under `spec`. A list is replaced whole, so add the providers that you already have.
meshConfig:
  extensionProviders:
    - name: hedgerow-http
      envoyHttpAls:
        service: hedgerow-mesh-receiver.hnc-system.svc.cluster.local
        port: 8082
        logName: hedgerow-http
    - name: hedgerow-tcp
      envoyTcpAls:
        service: hedgerow-mesh-receiver.hnc-system.svc.cluster.local
        port: 8082
        logName: hedgerow-tcp
