# A control plane without nodes, Hedgerow and the demo organisation, on amd64 or arm64.
#
#   docker compose up --build --detach && docker compose logs --follow demo
#   export KUBECONFIG=$PWD/compose.kubeconfig
#   docker compose down --volumes
#
# All share etcd's network, so that they meet on loopback. Only the API server is published, and only to this machine.
name: hedgerow

x-server: &server
  user: "65532:65532"
  working_dir: /state
  volumes: [state:/state]
  network_mode: service:etcd
  restart: on-failure
  depends_on:
    prepare: {condition: service_completed_successfully}

x-hedgerow: &hedgerow
  <<: *server
  build: .
  read_only: true
  tmpfs: [/tmp]

services:
  prepare:
    build: .
    user: "0" # It hands the volume to the others, and the kubeconfig to this folder's owner.
    working_dir: /state
    volumes: [state:/state, ".:/project"]
    network_mode: none
    entrypoint: [python, -m, cli.dev.compose]
    command: [prepare, "--port=${API_PORT:-6443}", --kubeconfig=/project/compose.kubeconfig]

  etcd:
    <<: *server
    image: ${KUBERNETES_IMAGES:-registry.k8s.io}/etcd:3.6.5-0
    network_mode: bridge
    ports: ["127.0.0.1:${API_PORT:-6443}:${API_PORT:-6443}"]
    command:
      - etcd
      - --data-dir=etcd
      - --listen-client-urls=http://127.0.0.1:${ETCD_PORT:-2379}
      - --advertise-client-urls=http://127.0.0.1:${ETCD_PORT:-2379}
      - --listen-peer-urls=http://127.0.0.1:${ETCD_PEER_PORT:-2380}

  kube-apiserver:
    <<: *server
    image: ${KUBERNETES_IMAGES:-registry.k8s.io}/kube-apiserver:v1.34.3
    command:
      - kube-apiserver
      - --bind-address=${API_BIND_ADDRESS:-0.0.0.0}
      - --secure-port=${API_PORT:-6443}
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --service-cluster-ip-range=127.96.0.0/16
      - --etcd-servers=http://127.0.0.1:${ETCD_PORT:-2379}
      - --tls-cert-file=server.crt
      - --tls-private-key-file=server.key
      - --client-ca-file=ca.crt
      - --authorization-mode=RBAC
      - --service-account-issuer=https://kubernetes.default.svc
      - --service-account-key-file=accounts.key
      - --service-account-signing-key-file=accounts.key

  kube-controller-manager:
    <<: *server
    image: ${KUBERNETES_IMAGES:-registry.k8s.io}/kube-controller-manager:v1.34.3
    command:
      - kube-controller-manager
      - --kubeconfig=controller-manager.kubeconfig
      - --secure-port=0
      - --leader-elect=false
      - --use-service-account-credentials
      - --service-account-private-key-file=accounts.key
      - --root-ca-file=ca.crt
      - --flex-volume-plugin-dir=volume-plugins

  # These two take their flags from the chart's definitions, and each runs under its own account.
  controller:
    <<: *hedgerow
    entrypoint: [python, -m, cli.dev.compose]
    command: [controller]

  webhook:
    <<: *hedgerow
    entrypoint: [python, -m, cli.dev.compose]
    command: [webhook, "--port=${WEBHOOK_PORT:-9443}"]

  demo:
    <<: *hedgerow
    entrypoint: [python, -m, cli.dev.compose]
    command: [demo, "--port=${WEBHOOK_PORT:-9443}"]

volumes:
  state:
