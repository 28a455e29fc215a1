# yaml-language-server: $schema=../organisation.schema.json
apiVersion: hedgerow.dev/v1alpha1
kind: Organisation
namespaces:
  globex:
    ownLabels: {pod-security.kubernetes.io/enforce: baseline}
    access: {auditors: {clusterRole: view, groups: [auditors]}}
    children:
      billing:
        access: {billing-admins: {clusterRole: admin, groups: [billing]}}
        quotas: {budget: {hard: {pods: 40, requests.memory: 64Gi}}}
        children:
          billing-prod: {}
          receipts: {}
      shipping:
        access: {shipping-admins: {clusterRole: admin, groups: [shipping]}}
        policy: {limits: {maxNamespaces: 10}}
        children:
          shipping-prod: {}
