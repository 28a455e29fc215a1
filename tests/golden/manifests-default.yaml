apiVersion: v1
kind: Namespace
metadata:
  name: hnc-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: v1
kind: Namespace
metadata:
  name: hedgerow-nodes
  labels:
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hierarchyconfigurations.hnc.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: hnc.x-k8s.io
  scope: Namespaced
  names:
    kind: HierarchyConfiguration
    listKind: HierarchyConfigurationList
    plural: hierarchyconfigurations
    singular: hierarchyconfiguration
  versions:
  - name: v1alpha2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A namespace's place in the hierarchy. Each namespace has at most one, named `hierarchy`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                enum:
                - hierarchy
          spec:
            properties:
              parent:
                description: The parent namespace. Absent or empty makes this namespace a root.
                type: string
              allowCascadingDeletion:
                description: Lets this namespace and its descendants be deleted along with their subnamespaces.
                type: boolean
              labels:
                description: Managed labels for this namespace and its descendants.
                items:
                  properties:
                    key:
                      description: Must match one of the patterns that the operator has declared managed.
                      type: string
                    value:
                      description: Set on the namespace and on all its descendants.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
              annotations:
                description: Managed annotations for this namespace and its descendants.
                items:
                  properties:
                    key:
                      description: Must match one of the patterns that the operator has declared managed.
                      type: string
                    value:
                      description: Set on the namespace and on all its descendants.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
            type: object
          status:
            properties:
              children:
                description: The direct children, in alphabetical order.
                items:
                  type: string
                type: array
              conditions:
                description: Present problems. A problem that has gone is removed.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: Not set by Hedgerow.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
            type: object
        type: object
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: ".spec.parent"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subnamespaceanchors.hnc.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: hnc.x-k8s.io
  scope: Namespaced
  names:
    kind: SubnamespaceAnchor
    listKind: SubnamespaceAnchorList
    plural: subnamespaceanchors
    singular: subnamespaceanchor
    shortNames:
    - subns
  versions:
  - name: v1alpha2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Asks for a child namespace of the same name, which lives as long as the anchor does.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              labels:
                description: Managed labels for the subnamespace and its descendants.
                items:
                  properties:
                    key:
                      description: Must match one of the patterns that the operator has declared managed.
                      type: string
                    value:
                      description: Set on the namespace and on all its descendants.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
              annotations:
                description: Managed annotations for the subnamespace and its descendants.
                items:
                  properties:
                    key:
                      description: Must match one of the patterns that the operator has declared managed.
                      type: string
                    value:
                      description: Set on the namespace and on all its descendants.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
            type: object
          status:
            properties:
              status:
                description: Ok once the subnamespace has its labels and inherited objects, and Missing until then. Conflict
                  if another namespace has the name. Forbidden if the name is not managed.
                type: string
              conditions:
                description: Ready says whether the subnamespace is complete, or why not.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: Not set by Hedgerow.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              expiresAt:
                description: When the subnamespace's lifetime ends, if it has one.
                type: string
            type: object
        type: object
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: ".status.status"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
    - name: Expires
      type: string
      jsonPath: ".status.expiresAt"
      priority: 1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hncconfigurations.hnc.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: hnc.x-k8s.io
  scope: Cluster
  names:
    kind: HNCConfiguration
    listKind: HNCConfigurationList
    plural: hncconfigurations
    singular: hncconfiguration
  versions:
  - name: v1alpha2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Says which kinds flow down the trees. The cluster has one, named `config`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                enum:
                - config
          spec:
            properties:
              resources:
                description: The kinds to propagate, besides Roles and RoleBindings, which always are.
                items:
                  properties:
                    resource:
                      description: The resource's plural name, such as `secrets`.
                      type: string
                    group:
                      description: Its API group. Empty means the core group.
                      type: string
                    mode:
                      description: Propagate (the default) copies every object down the tree, and AllowPropagate only those
                        that opt in. Remove deletes all copies. Ignore leaves everything as it is.
                      enum:
                      - Propagate
                      - Ignore
                      - Remove
                      - AllowPropagate
                      type: string
                  required:
                  - resource
                  type: object
                type: array
            type: object
          status:
            properties:
              resources:
                description: Each kind in force, with its counts.
                items:
                  properties:
                    group:
                      description: The API group, as spelled in the spec.
                      type: string
                    version:
                      description: The version at which objects are read and written.
                      type: string
                    resource:
                      description: The resource, as spelled in the spec.
                      type: string
                    mode:
                      description: The mode in force.
                      type: string
                    numPropagatedObjects:
                      minimum: 0
                      type: integer
                      description: How many copies exist.
                    numSourceObjects:
                      minimum: 0
                      type: integer
                      description: How many other objects exist.
                  required:
                  - group
                  - version
                  - resource
                  type: object
                type: array
              conditions:
                description: Problems with this configuration or with any namespace.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: Not set by Hedgerow.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
            type: object
        type: object
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hierarchicalresourcequotas.hnc.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: hnc.x-k8s.io
  scope: Namespaced
  names:
    kind: HierarchicalResourceQuota
    listKind: HierarchicalResourceQuotaList
    plural: hierarchicalresourcequotas
    singular: hierarchicalresourcequota
    shortNames:
    - hrq
  versions:
  - name: v1alpha2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Limits what a namespace and all its descendants may use together.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              hard:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The limit on each resource, summed over the subtree.
                type: object
              scopeSelector:
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        scopeName:
                          description: A ResourceQuota scope, such as `PriorityClass`.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - scopeName
                      - operator
                      type: object
                    type: array
                type: object
                x-kubernetes-map-type: atomic
                description: Limits only matching objects.
            type: object
          status:
            properties:
              hard:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The limits in force.
                type: object
              used:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The subtree's usage.
                type: object
              requestsSummary:
                description: Usage against limits, for all but the `limits.` resources.
                type: string
              limitsSummary:
                description: Usage against limits, for the `limits.` resources.
                type: string
            type: object
        type: object
    additionalPrinterColumns:
    - name: Request
      type: string
      jsonPath: ".status.requestsSummary"
    - name: Limit
      type: string
      jsonPath: ".status.limitsSummary"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacepolicies.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Namespaced
  names:
    kind: NamespacePolicy
    listKind: NamespacePolicyList
    plural: namespacepolicies
    singular: namespacepolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Sets policies for a namespace and its descendants. Each namespace has at most one, named `policy`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                enum:
                - policy
          spec:
            properties:
              tokens:
                properties:
                  locked:
                    description: Keeps descendants from having a section of their own.
                    type: boolean
                  mode:
                    enum:
                    - Disabled
                    - Audit
                    - Invalidate
                    type: string
                    description: Invalidate switches unused static tokens off, and Audit only reports them.
                  select:
                    enum:
                    - AutomountDisabled
                    - All
                    type: string
                    description: 'Whose tokens count: by default, ServiceAccounts with automountServiceAccountToken: false.'
                  unusedFor:
                    description: 'How long a token must have gone unused: 720h by default. 0s ignores age and last use.'
                    maxLength: 64
                    type: string
                  allowSkip:
                    description: Whether the skip label exempts a ServiceAccount. By default it does.
                    type: boolean
                required:
                - mode
                type: object
                description: Invalidation of static ServiceAccount tokens.
              mesh:
                properties:
                  locked:
                    description: Keeps descendants from having a section of their own.
                    type: boolean
                  mode:
                    enum:
                    - Disabled
                    - Static
                    - Observe
                    - Learn
                    type: string
                    description: Static scopes proxies by the tree, Observe records what they call, and Learn scopes them
                      to that.
                  reach:
                    enum:
                    - None
                    - Namespace
                    - Lineage
                    - Tree
                    type: string
                    description: 'The namespaces that are always imported: by default Lineage for Static, and else None.'
                  extraHosts:
                    description: Further hosts, as namespace/dnsName. Those of the sections above are added.
                    items:
                      type: string
                    maxItems: 500
                    type: array
                  learnWithin:
                    enum:
                    - Cluster
                    - Tree
                    type: string
                    description: With Tree, destinations in other trees are not learned.
                  outboundTrafficPolicy:
                    enum:
                    - ALLOW_ANY
                    - REGISTRY_ONLY
                    type: string
                    description: By default, that of the default Sidecar in Istio's root namespace.
                required:
                - mode
                type: object
                description: Which services Istio's proxies are told about.
              sharing:
                properties:
                  locked:
                    description: Keeps descendants from having a section of their own.
                    type: boolean
                  acceptFrom:
                    description: The namespaces whose shares may arrive here and below. Ancestors' lists add up.
                    items:
                      maxLength: 80
                      type: string
                    maxItems: 256
                    type: array
                type: object
                description: Whose shares may arrive here and below.
              propagation:
                properties:
                  resources:
                    description: The rule for each kind.
                    items:
                      properties:
                        resource:
                          description: The resource's plural name, such as `secrets`.
                          maxLength: 253
                          minLength: 1
                          type: string
                        group:
                          description: Its API group. Empty matches the name in any group.
                          maxLength: 253
                          type: string
                        only:
                          maxLength: 1024
                          type: string
                          description: A label selector, such as `share=true`. Objects that it does not match stay where they
                            are.
                        optIn:
                          maxLength: 1024
                          type: string
                          description: A label selector, or `*`. Under AllowPropagate, what it matches needs no annotation.
                        none:
                          description: No object of this kind propagates.
                          type: boolean
                      required:
                      - resource
                      type: object
                    maxItems: 64
                    type: array
                  onlyListed:
                    description: Stops every other kind, except Roles and RoleBindings.
                    type: boolean
                type: object
                description: Which objects propagate from here and from below.
              inherit:
                properties:
                  labels:
                    description: The keys of labels that descendants inherit.
                    items:
                      maxLength: 320
                      type: string
                    maxItems: 64
                    type: array
                  annotations:
                    description: The keys of annotations that they inherit.
                    items:
                      maxLength: 320
                      type: string
                    maxItems: 64
                    type: array
                type: object
                description: Which of a namespace's own metadata its descendants inherit.
              limits:
                properties:
                  namePattern:
                    maxLength: 256
                    type: string
                    description: An RE2 pattern for each subnamespace's whole name. ${parent} stands for the name of its parent,
                      and ${namespace} for the one that sets the limit.
                  maxDepth:
                    minimum: 0
                    type: integer
                    description: How many levels there may be below this namespace.
                  maxNamespaces:
                    minimum: 0
                    type: integer
                    description: How many namespaces there may be below it.
                type: object
                description: The names, depth and size of the subtree.
              lifecycle:
                properties:
                  defaultTTL:
                    maxLength: 64
                    type: string
                    description: The lifetime of a new subnamespace that asks for none, such as `3d`.
                  maxTTL:
                    maxLength: 64
                    type: string
                    description: The longest that a new subnamespace may live, extensions included.
                  undoFor:
                    maxLength: 64
                    type: string
                    description: How long a deleted subnamespace is set aside, and can be restored, such as `72h`.
                  protect:
                    maxLength: 256
                    type: string
                    description: An RE2 pattern for the whole names of subnamespaces that may not be deleted. ${parent} and
                      ${namespace} work as in limits.namePattern.
                type: object
                description: Lifetimes, undo and protection below.
            type: object
          status:
            properties:
              conditions:
                description: Ready says whether the policy is in force, or why not.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: The generation of the spec that it describes.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              rules:
                description: The rules of the tree that apply here, the ancestors' included.
                items:
                  type: string
                type: array
              namespaces:
                minimum: 0
                type: integer
                description: How many there are below, while limits cap the size.
              depth:
                minimum: 0
                type: integer
                description: How many levels there are below, while limits cap the size.
            type: object
        type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tokens
      type: string
      jsonPath: ".spec.tokens.mode"
    - name: Mesh
      type: string
      jsonPath: ".spec.mesh.mode"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpolicies.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Cluster
  names:
    kind: ClusterPolicy
    listKind: ClusterPolicyList
    plural: clusterpolicies
    singular: clusterpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Sets policies for every tree. The cluster has at most one, named `cluster`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                enum:
                - cluster
          spec:
            properties:
              defaults:
                properties:
                  tokens:
                    properties:
                      locked:
                        description: Keeps descendants from having a section of their own.
                        type: boolean
                      mode:
                        enum:
                        - Disabled
                        - Audit
                        - Invalidate
                        type: string
                        description: Invalidate switches unused static tokens off, and Audit only reports them.
                      select:
                        enum:
                        - AutomountDisabled
                        - All
                        type: string
                        description: 'Whose tokens count: by default, ServiceAccounts with automountServiceAccountToken: false.'
                      unusedFor:
                        description: 'How long a token must have gone unused: 720h by default. 0s ignores age and last use.'
                        maxLength: 64
                        type: string
                      allowSkip:
                        description: Whether the skip label exempts a ServiceAccount. By default it does.
                        type: boolean
                    required:
                    - mode
                    type: object
                    description: Invalidation of static ServiceAccount tokens.
                  mesh:
                    properties:
                      locked:
                        description: Keeps descendants from having a section of their own.
                        type: boolean
                      mode:
                        enum:
                        - Disabled
                        - Static
                        - Observe
                        - Learn
                        type: string
                        description: Static scopes proxies by the tree, Observe records what they call, and Learn scopes them
                          to that.
                      reach:
                        enum:
                        - None
                        - Namespace
                        - Lineage
                        - Tree
                        type: string
                        description: 'The namespaces that are always imported: by default Lineage for Static, and else None.'
                      extraHosts:
                        description: Further hosts, as namespace/dnsName. Those of the sections above are added.
                        items:
                          type: string
                        maxItems: 500
                        type: array
                      learnWithin:
                        enum:
                        - Cluster
                        - Tree
                        type: string
                        description: With Tree, destinations in other trees are not learned.
                      outboundTrafficPolicy:
                        enum:
                        - ALLOW_ANY
                        - REGISTRY_ONLY
                        type: string
                        description: By default, that of the default Sidecar in Istio's root namespace.
                    required:
                    - mode
                    type: object
                    description: Which services Istio's proxies are told about.
                  sharing:
                    properties:
                      locked:
                        description: Keeps descendants from having a section of their own.
                        type: boolean
                      acceptFrom:
                        description: The namespaces whose shares may arrive here and below. Ancestors' lists add up.
                        items:
                          maxLength: 80
                          type: string
                        maxItems: 256
                        type: array
                    type: object
                    description: Whose shares may arrive here and below.
                  propagation:
                    properties:
                      resources:
                        description: The rule for each kind.
                        items:
                          properties:
                            resource:
                              description: The resource's plural name, such as `secrets`.
                              maxLength: 253
                              minLength: 1
                              type: string
                            group:
                              description: Its API group. Empty matches the name in any group.
                              maxLength: 253
                              type: string
                            only:
                              maxLength: 1024
                              type: string
                              description: A label selector, such as `share=true`. Objects that it does not match stay where
                                they are.
                            optIn:
                              maxLength: 1024
                              type: string
                              description: A label selector, or `*`. Under AllowPropagate, what it matches needs no annotation.
                            none:
                              description: No object of this kind propagates.
                              type: boolean
                          required:
                          - resource
                          type: object
                        maxItems: 64
                        type: array
                      onlyListed:
                        description: Stops every other kind, except Roles and RoleBindings.
                        type: boolean
                    type: object
                    description: Which objects propagate from here and from below.
                  inherit:
                    properties:
                      labels:
                        description: The keys of labels that descendants inherit.
                        items:
                          maxLength: 320
                          type: string
                        maxItems: 64
                        type: array
                      annotations:
                        description: The keys of annotations that they inherit.
                        items:
                          maxLength: 320
                          type: string
                        maxItems: 64
                        type: array
                    type: object
                    description: Which of a namespace's own metadata its descendants inherit.
                  limits:
                    properties:
                      namePattern:
                        maxLength: 256
                        type: string
                        description: An RE2 pattern for each subnamespace's whole name. ${parent} stands for the name of its
                          parent, and ${namespace} for the one that sets the limit.
                      maxDepth:
                        minimum: 0
                        type: integer
                        description: How many levels there may be below this namespace.
                      maxNamespaces:
                        minimum: 0
                        type: integer
                        description: How many namespaces there may be below it.
                    type: object
                    description: The names, depth and size of the subtree.
                  lifecycle:
                    properties:
                      defaultTTL:
                        maxLength: 64
                        type: string
                        description: The lifetime of a new subnamespace that asks for none, such as `3d`.
                      maxTTL:
                        maxLength: 64
                        type: string
                        description: The longest that a new subnamespace may live, extensions included.
                      undoFor:
                        maxLength: 64
                        type: string
                        description: How long a deleted subnamespace is set aside, and can be restored, such as `72h`.
                      protect:
                        maxLength: 256
                        type: string
                        description: An RE2 pattern for the whole names of subnamespaces that may not be deleted. ${parent}
                          and ${namespace} work as in limits.namePattern.
                    type: object
                    description: Lifetimes, undo and protection below.
                type: object
                description: Acts as a NamespacePolicy in the parent of every root.
              inheritable:
                properties:
                  labels:
                    description: RE2 patterns, each for whole keys of labels.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 64
                    type: array
                  annotations:
                    description: The same for annotations.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 64
                    type: array
                type: object
                description: The keys that an inherit section may name.
              registryTrust:
                properties:
                  grants:
                    description: Who may vouch for which registry, to every node.
                    items:
                      properties:
                        subtree:
                          description: This namespace and its descendants. A lone * stands for every managed namespace.
                          type: string
                        hosts:
                          description: 'What they may vouch for: host[:port], *.suffix[:port] or a lone *.'
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - subtree
                      - hosts
                      type: object
                    type: array
                  directories:
                    properties:
                      containerd:
                        description: By default /etc/containerd/certs.d.
                        maxLength: 1024
                        type: string
                      docker:
                        description: By default /etc/docker/certs.d.
                        maxLength: 1024
                        type: string
                      crio:
                        description: By default /etc/containers/certs.d.
                        maxLength: 1024
                        type: string
                    type: object
                    description: Where each runtime looks for a registry's CA. An empty one is skipped.
                  containerdConfig:
                    maxLength: 1024
                    type: string
                    description: containerd's configuration file, which shows whether it reads the CAs. By default the usual
                      one for its directory. An empty one skips that check.
                  overrideDefaultHost:
                    description: Makes a host's directory for containerd even where that hides _default/hosts.toml.
                    type: boolean
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Limits the node agent to the Linux nodes with these labels.
                    type: object
                type: object
                description: Lets CertInjections put CAs on nodes.
              istio:
                properties:
                  rootNamespace:
                    description: 'Istio''s root namespace: istio-system by default.'
                    type: string
                  istiodNamespace:
                    type: string
                    description: 'Where istiod reads its mesh ConfigMaps: the root namespace by default.'
                  clusterDomain:
                    description: 'The cluster''s DNS domain: cluster.local by default.'
                    type: string
                  fenceLabels:
                    description: Whether the label sidecar.fence.io counts, on namespaces and Pods.
                    type: boolean
                  fenceNamespace:
                    description: 'Where Fence''s relay runs: fence by default.'
                    type: string
                type: object
                description: How Istio is installed, for the mesh sections.
              reflector:
                properties:
                  enabled:
                    description: Acts on Reflector's annotations, and takes over its mirrors.
                    type: boolean
                  trustedNamespaces:
                    description: Patterns and selectors may match these, though a tenant could choose their names or labels.
                    items:
                      maxLength: 80
                      type: string
                    maxItems: 1024
                    type: array
                type: object
                description: Acts on Reflector's annotations.
              isolation:
                properties:
                  mode:
                    enum:
                    - Compatible
                    - Strict
                    type: string
                    description: Strict refuses the ways round a limit that HNC allows. Compatible, the default, warns of
                      them.
                  tenantKeys:
                    description: The managed labels and annotations that tenants may set. A * stands for any characters.
                    items:
                      maxLength: 320
                      type: string
                    maxItems: 256
                    type: array
                  reservedNames:
                    description: Names that tenants may not give a subnamespace. A * stands for any characters. By default,
                      those of Kubernetes, the large platforms and common add-ons.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 256
                    type: array
                  requireParent:
                    properties:
                      roots:
                        description: The names that may be created as roots. A * stands for any characters.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 256
                        type: array
                    type: object
                    description: Refuses new namespaces outside any tree, except the roots that it lists.
                type: object
                description: How far tenants are trusted.
            type: object
          status:
            properties:
              conditions:
                description: Ready says whether the policy is in force, or why not.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: The generation of the spec that it describes.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              rules:
                description: The rules of the tree that apply here, the ancestors' included.
                items:
                  type: string
                type: array
              namespaces:
                minimum: 0
                type: integer
                description: How many there are below, while limits cap the size.
              depth:
                minimum: 0
                type: integer
                description: How many levels there are below, while limits cap the size.
            type: object
        type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tokens
      type: string
      jsonPath: ".spec.defaults.tokens.mode"
    - name: Mesh
      type: string
      jsonPath: ".spec.defaults.mesh.mode"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: learnedegresses.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Namespaced
  names:
    kind: LearnedEgress
    listKind: LearnedEgressList
    plural: learnedegresses
    singular: learnedegress
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: The destinations that the Service of this name was seen to call. Delete it to forget them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              hosts:
                description: What the Service's Pods have called, as namespace/dnsName.
                items:
                  maxLength: 320
                  type: string
                maxItems: 500
                type: array
            type: object
        type: object
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: baselinebindings.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Cluster
  names:
    kind: BaselineBinding
    listKind: BaselineBindingList
    plural: baselinebindings
    singular: baselinebinding
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Keeps a RoleBinding of this name in every namespace in scope, where tenants cannot remove it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              clusterRole:
                description: The ClusterRole to grant.
                type: string
              subjects:
                description: Who gets it.
                items:
                  properties:
                    kind:
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                      description: User, Group or ServiceAccount.
                    name:
                      description: The name of the user, group or account.
                      minLength: 1
                      type: string
                    namespace:
                      description: Required of a ServiceAccount, and of nothing else.
                      type: string
                    apiGroup:
                      description: Optional, since it follows from the kind.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                minItems: 1
                type: array
              allNamespaces:
                description: Covers every managed namespace. Give either this or subtrees.
                type: boolean
              subtrees:
                description: Covers these namespaces and their descendants.
                items:
                  type: string
                type: array
              excludeRoots:
                description: Leaves out the trees whose root has one of these names. A final * matches any ending.
                items:
                  type: string
                type: array
              excludeSubtrees:
                description: Leaves out these namespaces and their descendants.
                items:
                  type: string
                type: array
              onConflict:
                enum:
                - Report
                - Replace
                type: string
                description: 'What becomes of a different RoleBinding of this name: Report, the default, leaves it alone.'
            required:
            - clusterRole
            - subjects
            type: object
          status:
            properties:
              desired:
                minimum: 0
                type: integer
                description: How many namespaces are in scope.
              ready:
                minimum: 0
                type: integer
                description: How many of them hold the binding as it should be.
              conflicts:
                description: The first 20 conflicts, by namespace.
                items:
                  properties:
                    namespace:
                      description: Where somebody else's RoleBinding has the name.
                      type: string
                    message:
                      description: What that RoleBinding grants.
                      type: string
                  required:
                  - namespace
                  - message
                  type: object
                type: array
              conditions:
                description: Ready, and any present problems.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: The generation of the spec that it describes.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Role
      type: string
      jsonPath: ".spec.clusterRole"
    - name: Desired
      type: integer
      jsonPath: ".status.desired"
    - name: In Place
      type: integer
      jsonPath: ".status.ready"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespaceprofiles.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Cluster
  names:
    kind: NamespaceProfile
    listKind: NamespaceProfileList
    plural: namespaceprofiles
    singular: namespaceprofile
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Gives labels, annotations and objects to each namespace that it matches, or that has chosen it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              match:
                properties:
                  subtrees:
                    items:
                      type: string
                    maxItems: 1000
                    minItems: 1
                    type: array
                    description: The namespace is one of these, or lies below one.
                  namePattern:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    description: An RE2 pattern that matches its whole name.
                  depth:
                    minimum: 0
                    type: integer
                    description: It has exactly so many ancestors. A root has 0.
                  selector:
                    maxLength: 4096
                    type: string
                    description: A label selector such as `env=prod`. It does not see profiles' own labels.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: All that is given must hold. Without it, the profile applies only where it is chosen.
              labels:
                additionalProperties:
                  type: string
                description: Labels for the Namespace.
                maxProperties: 64
                type: object
              annotations:
                additionalProperties:
                  type: string
                description: Annotations for the Namespace.
                maxProperties: 64
                type: object
              objects:
                description: The objects to put in the namespace.
                items:
                  properties:
                    mode:
                      enum:
                      - Sync
                      - CreateOnce
                      - Merge
                      type: string
                      description: Sync, the default, keeps and guards the object. CreateOnce leaves it to the tenant. Merge
                        adds its fields to an object that somebody else owns.
                    onConflict:
                      enum:
                      - Report
                      - Replace
                      type: string
                      description: 'What becomes of the namespace''s own object, or for Merge its own value: Report, the default,
                        leaves it alone.'
                    object:
                      description: A manifest of any namespaced kind. Its strings and keys may hold variables.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 100
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              matched:
                minimum: 0
                type: integer
                description: How many namespaces the profile applies to.
              ready:
                minimum: 0
                type: integer
                description: How many of them have all of it.
              problems:
                description: The first 20 failures and clashes, by namespace.
                items:
                  properties:
                    namespace:
                      description: Where a part of the profile is not in place.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                  required:
                  - namespace
                  - reason
                  - message
                  type: object
                type: array
              conditions:
                description: Ready, and any present problems.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: The generation of the spec that it describes.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Matched
      type: integer
      jsonPath: ".status.matched"
    - name: In Place
      type: integer
      jsonPath: ".status.ready"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: certinjections.day2-operations.goharbor.io
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: day2-operations.goharbor.io
  scope: Namespaced
  names:
    kind: CertInjection
    listKind: CertInjectionList
    plural: certinjections
    singular: certinjection
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Has every node trust a CA for one registry. It needs a grant in the ClusterPolicy's registryTrust.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              externalDNS:
                description: The registry's host[:port], as image references spell it.
                maxLength: 259
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?$
                type: string
                x-kubernetes-validations:
                - message: a DNS name has at most 253 characters
                  rule: '!self.matches(''^[^:]{254}'')'
                - message: this is not an IPv4 address
                  rule: '!self.matches(''^[0-9.]+(:[0-9]+)?$'') || self.matches(''^(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])([.](25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])){3}(:[0-9]+)?$'')'
              certSecret:
                properties:
                  name:
                    description: The name of a Secret in the same namespace.
                    type: string
                type: object
                description: Holds the registry's CA as PEM, under ca.crt or else ca-cert.
            required:
            - externalDNS
            - certSecret
            type: object
          status:
            properties:
              conditions:
                description: Ready, Injector Ready, CA Secret Ready and Expiring.
                items:
                  description: Looser than Hedgerow's other conditions, so that those which harbor-cert-injector wrote stay
                    valid.
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    lastTransitionTime:
                      description: When it changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that it describes.
                  required:
                  - type
                  - status
                  type: object
                type: array
              certSource:
                properties:
                  apiVersion:
                    description: The object's group and version.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  namespace:
                    description: Its namespace.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  uid:
                    description: Its UID.
                    type: string
                  resourceVersion:
                    description: Not set by Hedgerow.
                    type: string
                  fieldPath:
                    description: Not set by Hedgerow.
                    type: string
                type: object
                description: The Secret that the CA is read from.
              injector:
                properties:
                  apiVersion:
                    description: The object's group and version.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  namespace:
                    description: Its namespace.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  uid:
                    description: Its UID.
                    type: string
                  resourceVersion:
                    description: Not set by Hedgerow.
                    type: string
                  fieldPath:
                    description: Not set by Hedgerow.
                    type: string
                type: object
                description: The DaemonSet, which all CertInjections share.
              certificates:
                description: What this object puts on nodes.
                items:
                  properties:
                    fingerprint:
                      description: Its SHA-256, in hexadecimal.
                      type: string
                    notAfter:
                      description: When it expires.
                      format: date-time
                      type: string
                  required:
                  - fingerprint
                  - notAfter
                  type: object
                type: array
              nodes:
                properties:
                  desired:
                    description: How many nodes should run the agent.
                    type: integer
                  ready:
                    description: How many have the present certificates, and no problem with this host.
                    type: integer
                  failing:
                    description: How many cannot run the agent, or have a problem with this host.
                    type: integer
                required:
                - desired
                - ready
                - failing
                type: object
                description: How far that has come.
            type: object
        type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Host
      type: string
      jsonPath: ".spec.externalDNS"
    - name: Nodes
      type: integer
      jsonPath: ".status.nodes.ready"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shares.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Namespaced
  names:
    kind: Share
    listKind: ShareList
    plural: shares
    singular: share
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Keeps a Secret or ConfigMap of this namespace in other namespaces that accept it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              source:
                properties:
                  kind:
                    description: Secret or ConfigMap.
                    type: string
                  name:
                    description: Its name, in the Share's namespace. It need not exist yet.
                    maxLength: 253
                    type: string
                required:
                - kind
                - name
                type: object
                description: What to share.
              to:
                properties:
                  namespaces:
                    description: These namespaces.
                    items:
                      maxLength: 80
                      type: string
                    maxItems: 1024
                    type: array
                  subtrees:
                    description: These namespaces and their descendants.
                    items:
                      maxLength: 80
                      type: string
                    maxItems: 256
                    type: array
                  selector:
                    maxLength: 4096
                    type: string
                    description: A label selector for namespaces, such as `tier=edge`, or `*` for all.
                type: object
                description: Who gets it, if they accept. The fields add up.
              keys:
                items:
                  maxLength: 253
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                description: Only these keys. By default, all.
              as:
                maxLength: 253
                type: string
                description: Its name where it arrives. By default, the source's.
            required:
            - source
            - to
            type: object
          status:
            properties:
              delivered:
                minimum: 0
                type: integer
                description: How many targets hold the source's present content.
              refused:
                minimum: 0
                type: integer
                description: How many do not accept it, or are not the ones it trusts.
              clashing:
                minimum: 0
                type: integer
                description: How many have another object of that name.
              conditions:
                description: Ready, and any present problems.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                      description: The generation of the spec that it describes.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Kind
      type: string
      jsonPath: ".spec.source.kind"
    - name: Source
      type: string
      jsonPath: ".spec.source.name"
    - name: Delivered
      type: integer
      jsonPath: ".status.delivered"
    - name: Refused
      type: integer
      jsonPath: ".status.refused"
    - name: Clashing
      type: integer
      jsonPath: ".status.clashing"
    - name: Ready
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
    - name: Reason
      type: string
      jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacehistories.policy.hedgerow.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: policy.hedgerow.dev
  scope: Namespaced
  names:
    kind: NamespaceHistory
    listKind: NamespaceHistoryList
    plural: namespacehistories
    singular: namespacehistory
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Who changed a namespace, and what was once below it. Hedgerow writes it, and `kubectl hns history` reads
          it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          records:
            description: The oldest first.
            items:
              properties:
                id:
                  description: The same wherever this change is shown, the log and the Event included.
                  type: string
                time:
                  description: When it happened, in UTC.
                  type: string
                action:
                  description: One of Created, Changed, Moved, Adopted, Released, SetAside, Restored, Expired, Deleted.
                  type: string
                kind:
                  description: Namespace, or the kind of the quota or policy.
                  type: string
                namespace:
                  description: The namespace that changed, or that holds the object.
                  type: string
                name:
                  description: The object's name.
                  type: string
                uid:
                  description: The object's UID, which tells it from others that had its name.
                  type: string
                path:
                  description: The namespace after its ancestors.
                  items:
                    type: string
                  type: array
                user:
                  description: Who asked for it, as the API server named them. Absent if that is unknown.
                  type: string
                candidates:
                  description: Those who asked for this very change, if it could be any of them.
                  items:
                    type: string
                  type: array
                cause:
                  description: What led to it, if the user did not ask for it directly.
                  type: string
                before:
                  additionalProperties:
                    type: string
                  description: The fields that changed, as they were.
                  type: object
                after:
                  additionalProperties:
                    type: string
                  description: The fields that changed, as they became.
                  type: object
              required:
              - id
              - time
              - action
              - kind
              type: object
            type: array
        type: object
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hierarchyconfigurations
  - subnamespaceanchors
  verbs:
  - '*'
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hierarchicalresourcequotas
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - shares
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - subnamespaceanchors
  verbs:
  - '*'
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hierarchicalresourcequotas
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - shares
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - '*'
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-admin-policies
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - namespacepolicies
  verbs:
  - '*'
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - learnedegresses
  verbs:
  - get
  - list
  - watch
  - delete
  - deletecollection
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - namespacehistories
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-quota-admin
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hierarchicalresourcequotas
  verbs:
  - '*'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-registry-trust
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - day2-operations.goharbor.io
  resources:
  - certinjections
  verbs:
  - '*'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-history-reader
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - namespacehistories
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hnc-external-manager
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - externalnamespaces
  verbs:
  - manage
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hedgerow
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hedgerow
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - subnamespaceanchors
  - hncconfigurations
  - hierarchyconfigurations
  - hierarchicalresourcequotas
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hncconfigurations
  verbs:
  - create
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hierarchyconfigurations
  verbs:
  - create
  - delete
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - '*'
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - '*/status'
  verbs:
  - patch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - namespacepolicies
  verbs:
  - patch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - baselinebindings/finalizers
  verbs:
  - update
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - update
  resourceNames:
  - hnc-validating-webhook-configuration
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - update
  resourceNames:
  - hnc-mutating-webhook-configuration
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  verbs:
  - bind
  - escalate
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - get
  - list
  - watch
  - bind
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - list
  - watch
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - management.cattle.io
  resources:
  - projects
  verbs:
  - updatepsa
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  - rolebindings
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - limitranges
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  - pods
  - services
  verbs:
  - list
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - hierarchicalresourcequotas
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  resourceNames:
  - kube-apiserver-legacy-service-account-token-tracking
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - replicationcontrollers
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - subnamespaceanchors
  verbs:
  - delete
- apiGroups:
  - day2-operations.goharbor.io
  resources:
  - certinjections
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - day2-operations.goharbor.io
  resources:
  - certinjections/status
  verbs:
  - update
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - goharbor.io
  resources:
  - harborclusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - delete
- apiGroups:
  - networking.istio.io
  resources:
  - sidecars
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - networking.istio.io
  resources:
  - envoyfilters
  verbs:
  - list
  - watch
- apiGroups:
  - telemetry.istio.io
  resources:
  - telemetries
  verbs:
  - list
  - watch
- apiGroups:
  - security.istio.io
  resources:
  - requestauthentications
  verbs:
  - list
  - watch
- apiGroups:
  - extensions.istio.io
  resources:
  - wasmplugins
  - trafficextensions
  verbs:
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  - grpcroutes
  - tlsroutes
  - tcproutes
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - networking.istio.io
  resources:
  - serviceentries
  - virtualservices
  verbs:
  - list
  - watch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - learnedegresses
  verbs:
  - list
  - watch
  - create
  - patch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - namespacehistories
  verbs:
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hedgerow
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hedgerow
subjects:
- kind: ServiceAccount
  name: hedgerow
  namespace: hnc-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hedgerow
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
  resourceNames:
  - hnc-webhook-server-cert
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - subnamespaceanchors
  verbs:
  - create
  - delete
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - namespacepolicies
  verbs:
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hedgerow
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hedgerow
subjects:
- kind: ServiceAccount
  name: hedgerow
  namespace: hnc-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hedgerow-webhook
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hedgerow-webhook
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - hnc.x-k8s.io
  resources:
  - subnamespaceanchors
  - hncconfigurations
  - hierarchyconfigurations
  - hierarchicalresourcequotas
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy.hedgerow.dev
  resources:
  - '*'
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  resourceNames:
  - hnc-validating-webhook-configuration
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  - rolebindings
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - limitranges
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - limitranges
  verbs:
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  - pods
  - services
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hedgerow-webhook
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hedgerow-webhook
subjects:
- kind: ServiceAccount
  name: hedgerow-webhook
  namespace: hnc-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hedgerow-webhook
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - patch
  resourceNames:
  - hedgerow-moves
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
  - patch
  resourceNames:
  - hedgerow.marker
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - patch
  - update
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - patch
  resourceNames:
  - hedgerow-requests
  - hedgerow-requests-1
  - hedgerow-requests-2
  - hedgerow-requests-3
  - hedgerow-requests-4
  - hedgerow-requests-5
  - hedgerow-requests-6
  - hedgerow-requests-7
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  resourceNames:
  - hnc-webhook-server-cert
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hedgerow-webhook
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hedgerow-webhook
subjects:
- kind: ServiceAccount
  name: hedgerow-webhook
  namespace: hnc-system
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: hedgerow-lease
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: hedgerow
        namespace: hnc-system
    resourceRules:
    - verbs:
      - '*'
      apiGroups:
      - coordination.k8s.io
      resources:
      - leases
      namespaces:
      - '*'
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: hedgerow-webhook
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: hedgerow-webhook
        namespace: hnc-system
    resourceRules:
    - verbs:
      - '*'
      apiGroups:
      - '*'
      resources:
      - '*'
      namespaces:
      - '*'
      clusterScope: true
    nonResourceRules:
    - verbs:
      - get
      nonResourceURLs:
      - '*'
---
apiVersion: v1
kind: Secret
metadata:
  name: hnc-webhook-server-cert
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hedgerow-controller
  namespace: hnc-system
  labels:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: controller
    control-plane: hedgerow-controller
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: hedgerow
      app.kubernetes.io/component: controller
      control-plane: hedgerow-controller
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hedgerow
        app.kubernetes.io/component: controller
        control-plane: hedgerow-controller
        sidecar.istio.io/inject: 'false'
        istio.io/dataplane-mode: none
    spec:
      serviceAccountName: hedgerow
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: hedgerow
            app.kubernetes.io/component: controller
            control-plane: hedgerow-controller
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: hedgerow
            app.kubernetes.io/component: controller
            control-plane: hedgerow-controller
        matchLabelKeys:
        - pod-template-hash
      containers:
      - name: controller
        image: hedgerow:0.1.0
        imagePullPolicy: IfNotPresent
        command:
        - hedgerow
        args:
        - controller
        - --namespace=hnc-system
        - --excluded-namespace=hnc-system
        - --excluded-namespace=kube-system
        - --excluded-namespace=kube-public
        - --excluded-namespace=hnc-system
        - --excluded-namespace=kube-node-lease
        - --included-namespace-regex=.*
        - --nopropagation-label=cattle.io/creator=norman
        - --strip-ownership-marks
        - --enable-hrq
        - --enable-internal-cert-management
        - --stall-timeout=2m
        - --metrics-addr=:8080
        - --health-probe-bind-address=:8081
        - --leader-election-id=controller-leader-election-helper
        - --hrq-sync-interval=1m
        - --node-agent-namespace=hedgerow-nodes
        - --node-agent-image=hedgerow:0.1.0
        ports:
        - name: metrics
          containerPort: 8080
          protocol: TCP
        - name: healthz
          containerPort: 8081
          protocol: TCP
        startupProbe:
          httpGet:
            path: /healthz
            port: healthz
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: healthz
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 3
        readinessProbe:
          httpGet:
            path: /readyz
            port: healthz
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 2
        resources:
          requests:
            cpu: "100m"
            memory: "150Mi"
          limits:
            memory: "512Mi"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: "16Mi"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hedgerow-controller
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hedgerow
      app.kubernetes.io/component: controller
      control-plane: hedgerow-controller
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: Service
metadata:
  name: hnc-webhook-service
  namespace: hnc-system
  labels:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: webhook
    control-plane: hedgerow-webhook
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  selector:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: webhook
    control-plane: hedgerow-webhook
  ports:
  - name: webhook-server
    port: 443
    targetPort: webhook-server
    protocol: TCP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hedgerow-webhook
  namespace: hnc-system
  labels:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: webhook
    control-plane: hedgerow-webhook
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: hedgerow
      app.kubernetes.io/component: webhook
      control-plane: hedgerow-webhook
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hedgerow
        app.kubernetes.io/component: webhook
        control-plane: hedgerow-webhook
        sidecar.istio.io/inject: 'false'
        istio.io/dataplane-mode: none
        hnc.x-k8s.io/counts-allowances: 'true'
    spec:
      serviceAccountName: hedgerow-webhook
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: hedgerow
            app.kubernetes.io/component: webhook
            control-plane: hedgerow-webhook
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: hedgerow
            app.kubernetes.io/component: webhook
            control-plane: hedgerow-webhook
        matchLabelKeys:
        - pod-template-hash
      containers:
      - name: webhook
        image: hedgerow:0.1.0
        imagePullPolicy: IfNotPresent
        command:
        - hedgerow
        args:
        - webhook
        - --namespace=hnc-system
        - --excluded-namespace=hnc-system
        - --excluded-namespace=kube-system
        - --excluded-namespace=kube-public
        - --excluded-namespace=hnc-system
        - --excluded-namespace=kube-node-lease
        - --included-namespace-regex=.*
        - --nopropagation-label=cattle.io/creator=norman
        - --strip-ownership-marks
        - --enable-hrq
        - --enable-internal-cert-management
        - --stall-timeout=2m
        - --metrics-addr=:8080
        - --health-probe-bind-address=:8081
        - --webhook-server-port=9443
        - --shutdown-delay=5s
        - --controller-user=system:serviceaccount:hnc-system:hedgerow
        - --node-agent-namespace=hedgerow-nodes
        ports:
        - name: webhook-server
          containerPort: 9443
          protocol: TCP
        - name: metrics
          containerPort: 8080
          protocol: TCP
        - name: healthz
          containerPort: 8081
          protocol: TCP
        startupProbe:
          httpGet:
            path: /healthz
            port: healthz
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: healthz
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 3
        readinessProbe:
          httpGet:
            path: /readyz
            port: healthz
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 2
        resources:
          requests:
            cpu: "100m"
            memory: "150Mi"
          limits:
            memory: "512Mi"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: "16Mi"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hedgerow-webhook
  namespace: hnc-system
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hedgerow
      app.kubernetes.io/component: webhook
      control-plane: hedgerow-webhook
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hedgerow
  namespace: hedgerow-nodes
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hedgerow
  namespace: hedgerow-nodes
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hedgerow
subjects:
- kind: ServiceAccount
  name: hedgerow
  namespace: hnc-system
---
apiVersion: v1
kind: Service
metadata:
  name: hnc-controller-manager-metrics-service
  namespace: hnc-system
  labels:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: controller
    control-plane: hedgerow-controller
    hnc.x-k8s.io/installed-in: hnc-system
  annotations:
    prometheus.io/scrape: 'true'
    prometheus.io/port: "8080"
    prometheus.io/scheme: http
spec:
  selector:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: controller
    control-plane: hedgerow-controller
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
    protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  name: hedgerow-webhook-metrics
  namespace: hnc-system
  labels:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: webhook
    control-plane: hedgerow-webhook
    hnc.x-k8s.io/installed-in: hnc-system
  annotations:
    prometheus.io/scrape: 'true'
    prometheus.io/port: "8080"
    prometheus.io/scheme: http
spec:
  selector:
    app.kubernetes.io/name: hedgerow
    app.kubernetes.io/component: webhook
    control-plane: hedgerow-webhook
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
    protocol: TCP
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: hnc-mutating-webhook-configuration
  annotations:
    admissions.enforcer/disabled: 'true'
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
webhooks:
- name: namespacelabel.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-namespace
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.managed.lacks-labels
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((!((request.operation == ''DELETE'' ? oldObject.metadata.name : has(object.metadata.name) ? object.metadata.name
      : '''') in ["hnc-system","kube-node-lease","kube-public","kube-system"]) && true)) && ((request.operation == ''CREATE''
      || !("hnc.x-k8s.io/included-namespace" in (has(object.metadata.labels) ? object.metadata.labels : {})) || (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}).exists(k, !(k in (has(object.metadata.labels) ? object.metadata.labels : {})) && (k.contains(''hnc.x-k8s.io/'')
      || ("hnc.x-k8s.io/inherited-metadata" in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}))
      || (false))) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, !(k in (has(object.metadata.annotations)
      ? object.metadata.annotations : {})) && (k.contains(''hnc.x-k8s.io/'') || ("hnc.x-k8s.io/inherited-metadata" in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})) || (false)))))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - namespaces
    scope: '*'
  namespaceSelector: {}
  reinvocationPolicy: IfNeeded
- name: tokens.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-token
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.is-a-token
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (has(object.type) && object.type == 'kubernetes.io/service-account-token')
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - secrets
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: token-invalidator.resources.gardener.cloud/consider
      operator: Exists
  reinvocationPolicy: IfNeeded
- name: ruled-kinds.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-policy
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-propagation
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (has(object.spec) && has(object.spec.propagation) && (request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec)
      || object.spec != oldObject.spec || object.metadata.?annotations[?'policy.hedgerow.dev/ruled-kinds'] != oldObject.metadata.?annotations[?'policy.hedgerow.dev/ruled-kinds']))
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - namespacepolicies
    scope: '*'
  namespaceSelector: {}
  reinvocationPolicy: IfNeeded
- name: bind-claims.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-rolebinding
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.claims-the-right
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((request.operation == ''CREATE'' ? (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k,
      k == ''hnc.x-k8s.io/bind-check'' && object.metadata.annotations[k] != ''none'') : request.operation == ''UPDATE'' ?
      (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, (!(k in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})[k]
      != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k]) && k == ''hnc.x-k8s.io/bind-check'' &&
      object.metadata.annotations[k] != ''none'') : false))'
  rules:
  - apiGroups:
    - rbac.authorization.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - rolebindings
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
    - key: hnc.x-k8s.io/kept-by
      operator: DoesNotExist
    - key: policy.hedgerow.dev/baseline
      operator: DoesNotExist
- name: bindings.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-rolebinding
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.has-local-names.claims-none
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((object.roleRef.kind == ''Role'' || (has(object.subjects) ? object.subjects : []).exists(s, s.kind == ''ServiceAccount''
      && !(''namespace'' in s))) && (request.operation == ''CREATE'' || (has(object.subjects) ? object.subjects : []) != (has(oldObject.subjects)
      ? oldObject.subjects : []) || ((has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})))) && (!(request.operation == ''CREATE'' ? (has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k == ''hnc.x-k8s.io/bind-check'' && object.metadata.annotations[k] !=
      ''none'') : request.operation == ''UPDATE'' ? (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k,
      (!(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})[k] != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k])
      && k == ''hnc.x-k8s.io/bind-check'' && object.metadata.annotations[k] != ''none'') : false))'
  rules:
  - apiGroups:
    - rbac.authorization.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - rolebindings
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
    - key: hnc.x-k8s.io/kept-by
      operator: DoesNotExist
    - key: policy.hedgerow.dev/baseline
      operator: DoesNotExist
- name: changed-bind-claims.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-rolebinding
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.claims-the-right
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((request.operation == ''CREATE'' ? (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k,
      k == ''hnc.x-k8s.io/bind-check'' && object.metadata.annotations[k] != ''none'') : request.operation == ''UPDATE'' ?
      (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, (!(k in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})[k]
      != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k]) && k == ''hnc.x-k8s.io/bind-check'' &&
      object.metadata.annotations[k] != ''none'') : false))'
  rules:
  - apiGroups:
    - rbac.authorization.k8s.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rolebindings
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
- name: changed-bindings.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-rolebinding
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.has-local-names.claims-none
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((object.roleRef.kind == ''Role'' || (has(object.subjects) ? object.subjects : []).exists(s, s.kind == ''ServiceAccount''
      && !(''namespace'' in s))) && (request.operation == ''CREATE'' || (has(object.subjects) ? object.subjects : []) != (has(oldObject.subjects)
      ? oldObject.subjects : []) || ((has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})))) && (!(request.operation == ''CREATE'' ? (has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k == ''hnc.x-k8s.io/bind-check'' && object.metadata.annotations[k] !=
      ''none'') : request.operation == ''UPDATE'' ? (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k,
      (!(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})[k] != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k])
      && k == ''hnc.x-k8s.io/bind-check'' && object.metadata.annotations[k] != ''none'') : false))'
  rules:
  - apiGroups:
    - rbac.authorization.k8s.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rolebindings
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
- name: quantities.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /screen-hrq
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
  rules:
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - hierarchicalresourcequotas
    scope: '*'
  namespaceSelector: {}
- name: trust.shares.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-share
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-spec-or-trust
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec || object.metadata.?annotations[?'policy.hedgerow.dev/trusted']
      != oldObject.metadata.?annotations[?'policy.hedgerow.dev/trusted'])
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - shares
    scope: '*'
  namespaceSelector: {}
  reinvocationPolicy: IfNeeded
- name: trust.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-consent
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.names-namespaces.changes-spec-or-trust
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (has(object.spec) && (has(object.spec.sharing) || has(object.spec.reflector) || object.spec.?defaults.?sharing.hasValue()))
      && (request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec || object.metadata.?annotations[?'policy.hedgerow.dev/trusted']
      != oldObject.metadata.?annotations[?'policy.hedgerow.dev/trusted'])
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - clusterpolicies
    scope: '*'
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - namespacepolicies
    scope: '*'
  namespaceSelector: {}
  reinvocationPolicy: IfNeeded
- name: anchor-moves.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /mutate-anchor-move
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.may-move
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (has(object.metadata.annotations) && ('hnc.x-k8s.io/move-request' in object.metadata.annotations || (request.operation
      == 'CREATE' && 'hnc.x-k8s.io/movable' in object.metadata.annotations)))
  rules:
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - subnamespaceanchors
    scope: '*'
  namespaceSelector: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hnc-validating-webhook-configuration
  annotations:
    admissions.enforcer/disabled: 'true'
  labels:
    hnc.x-k8s.io/installed-in: hnc-system
webhooks:
- name: hierarchyconfigurations.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-hierarchyconfigurations
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != 'DELETE' || !(request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
      || (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) ||
      (request.resource.resource == 'namespaces' && request.resource.group == '' && has(oldObject.metadata.deletionTimestamp))))
  rules:
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - hierarchyconfigurations
    scope: '*'
  namespaceSelector: {}
- name: subnamespaceanchors.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-subnamespaceanchors
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != 'DELETE' || !(request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
      || (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) ||
      (request.resource.resource == 'namespaces' && request.resource.group == '' && has(oldObject.metadata.deletionTimestamp))))
  rules:
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - subnamespaceanchors
    scope: '*'
  namespaceSelector: {}
- name: hncconfigurations.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-hncconfigurations
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != 'DELETE' || !(request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
      || (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) ||
      (request.resource.resource == 'namespaces' && request.resource.group == '' && has(oldObject.metadata.deletionTimestamp))))
  rules:
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - hncconfigurations
    scope: '*'
  namespaceSelector: {}
- name: namespaces.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-v1-namespace
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.changes-metadata.touches-a-tree
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && ((request.operation != ''UPDATE'' || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}))) && ((!((request.operation == ''DELETE'' ? oldObject.metadata.name : has(object.metadata.name)
      ? object.metadata.name : '''') in ["hnc-system","kube-node-lease","kube-public","kube-system"]) && (true ? (request.operation
      == ''CREATE'' ? ((has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, ((k.contains(''.tree.hnc.x-k8s.io/depth'')
      || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']) || ((false) && k != ''kubernetes.io/metadata.name''
      && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))) && !((k == object.metadata.name + ''.tree.hnc.x-k8s.io/depth'' && object.metadata.labels[k]
      == ''0'') || (k == ''hnc.x-k8s.io/included-namespace'' && object.metadata.labels[k] == ''true''))) || (has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, (k in ["hnc.x-k8s.io/subnamespace-of","hnc.x-k8s.io/managed-by","hnc.x-k8s.io/inherited-metadata","hnc.x-k8s.io/has-rules","hnc.x-k8s.io/ancestry","hnc.x-k8s.io/parent","hnc.x-k8s.io/pending-parent","hnc.x-k8s.io/lifetime","hnc.x-k8s.io/set-aside"]
      || ((false) && k != ''kubectl.kubernetes.io/last-applied-configuration'' && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/")))))
      : request.operation == ''UPDATE'' ? (((has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) && (("hnc.x-k8s.io/has-children" in (has(oldObject.metadata.labels) ? oldObject.metadata.labels
      : {})) || ("hnc.x-k8s.io/subnamespace-of" in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations :
      {})) || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}).exists(k, k.endsWith(''.tree.hnc.x-k8s.io/depth'')
      && k != object.metadata.name + ''.tree.hnc.x-k8s.io/depth'') || ("hnc.x-k8s.io/ancestry" in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})))) || ((has(object.metadata.annotations) ? object.metadata.annotations : {})
      != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) && ("hnc.x-k8s.io/inherited-metadata"
      in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}))) || (has(object.metadata.labels) ? object.metadata.labels
      : {}).exists(k, (!(k in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})) || (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {})[k] != (has(object.metadata.labels) ? object.metadata.labels : {})[k]) && ((k.contains(''.tree.hnc.x-k8s.io/depth'')
      || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']) || ((false) && k != ''kubernetes.io/metadata.name''
      && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/")))) || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}).exists(k,
      !(k in (has(object.metadata.labels) ? object.metadata.labels : {})) && ((k.contains(''.tree.hnc.x-k8s.io/depth'') ||
      k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']) || ((false) && k != ''kubernetes.io/metadata.name''
      && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))) && !(k in [object.metadata.name + ''.tree.hnc.x-k8s.io/depth'', ''hnc.x-k8s.io/included-namespace'']))
      || ((has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, (!(k in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})[k]
      != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k]) && (k in ["hnc.x-k8s.io/subnamespace-of","hnc.x-k8s.io/managed-by","hnc.x-k8s.io/inherited-metadata","hnc.x-k8s.io/has-rules","hnc.x-k8s.io/ancestry","hnc.x-k8s.io/parent","hnc.x-k8s.io/pending-parent","hnc.x-k8s.io/lifetime","hnc.x-k8s.io/set-aside"]
      || ((false) && k != ''kubectl.kubernetes.io/last-applied-configuration'' && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))))
      || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, !(k in (has(object.metadata.annotations)
      ? object.metadata.annotations : {})) && (k in ["hnc.x-k8s.io/subnamespace-of","hnc.x-k8s.io/managed-by","hnc.x-k8s.io/inherited-metadata","hnc.x-k8s.io/has-rules","hnc.x-k8s.io/ancestry","hnc.x-k8s.io/parent","hnc.x-k8s.io/pending-parent","hnc.x-k8s.io/lifetime","hnc.x-k8s.io/set-aside"]
      || ((false) && k != ''kubectl.kubernetes.io/last-applied-configuration'' && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))))))
      : (("hnc.x-k8s.io/has-children" in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})) || ("hnc.x-k8s.io/subnamespace-of"
      in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}).exists(k, k.lowerAscii() == ''hnc.x-k8s.io/protect''))) : (request.operation
      == ''CREATE'' ? (has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, (k.contains(''.tree.hnc.x-k8s.io/depth'')
      || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children''])) : request.operation == ''UPDATE'' ? (has(object.metadata.labels)
      ? object.metadata.labels : {}).exists(k, (!(k in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}))
      || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})[k] != (has(object.metadata.labels) ? object.metadata.labels
      : {})[k]) && (k.contains(''.tree.hnc.x-k8s.io/depth'') || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']))
      : false))))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespaces
    - namespaces/finalize
    - namespaces/status
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: other-namespaces.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-v1-namespace
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.changes-metadata.touches-no-tree
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && ((request.operation != ''UPDATE'' || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}))) && (!(!((request.operation == ''DELETE'' ? oldObject.metadata.name : has(object.metadata.name)
      ? object.metadata.name : '''') in ["hnc-system","kube-node-lease","kube-public","kube-system"]) && (true ? (request.operation
      == ''CREATE'' ? ((has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, ((k.contains(''.tree.hnc.x-k8s.io/depth'')
      || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']) || ((false) && k != ''kubernetes.io/metadata.name''
      && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))) && !((k == object.metadata.name + ''.tree.hnc.x-k8s.io/depth'' && object.metadata.labels[k]
      == ''0'') || (k == ''hnc.x-k8s.io/included-namespace'' && object.metadata.labels[k] == ''true''))) || (has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, (k in ["hnc.x-k8s.io/subnamespace-of","hnc.x-k8s.io/managed-by","hnc.x-k8s.io/inherited-metadata","hnc.x-k8s.io/has-rules","hnc.x-k8s.io/ancestry","hnc.x-k8s.io/parent","hnc.x-k8s.io/pending-parent","hnc.x-k8s.io/lifetime","hnc.x-k8s.io/set-aside"]
      || ((false) && k != ''kubectl.kubernetes.io/last-applied-configuration'' && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/")))))
      : request.operation == ''UPDATE'' ? (((has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) && (("hnc.x-k8s.io/has-children" in (has(oldObject.metadata.labels) ? oldObject.metadata.labels
      : {})) || ("hnc.x-k8s.io/subnamespace-of" in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations :
      {})) || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}).exists(k, k.endsWith(''.tree.hnc.x-k8s.io/depth'')
      && k != object.metadata.name + ''.tree.hnc.x-k8s.io/depth'') || ("hnc.x-k8s.io/ancestry" in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})))) || ((has(object.metadata.annotations) ? object.metadata.annotations : {})
      != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) && ("hnc.x-k8s.io/inherited-metadata"
      in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}))) || (has(object.metadata.labels) ? object.metadata.labels
      : {}).exists(k, (!(k in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})) || (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {})[k] != (has(object.metadata.labels) ? object.metadata.labels : {})[k]) && ((k.contains(''.tree.hnc.x-k8s.io/depth'')
      || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']) || ((false) && k != ''kubernetes.io/metadata.name''
      && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/")))) || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}).exists(k,
      !(k in (has(object.metadata.labels) ? object.metadata.labels : {})) && ((k.contains(''.tree.hnc.x-k8s.io/depth'') ||
      k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']) || ((false) && k != ''kubernetes.io/metadata.name''
      && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))) && !(k in [object.metadata.name + ''.tree.hnc.x-k8s.io/depth'', ''hnc.x-k8s.io/included-namespace'']))
      || ((has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, (!(k in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})[k]
      != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k]) && (k in ["hnc.x-k8s.io/subnamespace-of","hnc.x-k8s.io/managed-by","hnc.x-k8s.io/inherited-metadata","hnc.x-k8s.io/has-rules","hnc.x-k8s.io/ancestry","hnc.x-k8s.io/parent","hnc.x-k8s.io/pending-parent","hnc.x-k8s.io/lifetime","hnc.x-k8s.io/set-aside"]
      || ((false) && k != ''kubectl.kubernetes.io/last-applied-configuration'' && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))))
      || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, !(k in (has(object.metadata.annotations)
      ? object.metadata.annotations : {})) && (k in ["hnc.x-k8s.io/subnamespace-of","hnc.x-k8s.io/managed-by","hnc.x-k8s.io/inherited-metadata","hnc.x-k8s.io/has-rules","hnc.x-k8s.io/ancestry","hnc.x-k8s.io/parent","hnc.x-k8s.io/pending-parent","hnc.x-k8s.io/lifetime","hnc.x-k8s.io/set-aside"]
      || ((false) && k != ''kubectl.kubernetes.io/last-applied-configuration'' && !k.matches("^[^/]*hnc\\.x\\-k8s\\.io/"))))))
      : (("hnc.x-k8s.io/has-children" in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})) || ("hnc.x-k8s.io/subnamespace-of"
      in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}).exists(k, k.lowerAscii() == ''hnc.x-k8s.io/protect''))) : (request.operation
      == ''CREATE'' ? (has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, (k.contains(''.tree.hnc.x-k8s.io/depth'')
      || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children''])) : request.operation == ''UPDATE'' ? (has(object.metadata.labels)
      ? object.metadata.labels : {}).exists(k, (!(k in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}))
      || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})[k] != (has(object.metadata.labels) ? object.metadata.labels
      : {})[k]) && (k.contains(''.tree.hnc.x-k8s.io/depth'') || k in [''hnc.x-k8s.io/included-namespace'', ''hnc.x-k8s.io/has-children'']))
      : false))))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespaces
    - namespaces/finalize
    - namespaces/status
    scope: '*'
  namespaceSelector: {}
- name: new-roots.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-v1-namespace
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.managed.is-a-root
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((!((request.operation == ''DELETE'' ? oldObject.metadata.name : has(object.metadata.name) ? object.metadata.name
      : '''') in ["hnc-system","kube-node-lease","kube-public","kube-system"]) && true)) && (!(("hnc.x-k8s.io/parent" in (has(object.metadata.annotations)
      ? object.metadata.annotations : {})) || ("hnc.x-k8s.io/subnamespace-of" in (has(object.metadata.annotations) ? object.metadata.annotations
      : {})) || (request.operation == ''DELETE'' ? oldObject.metadata.name : has(object.metadata.name) ? object.metadata.name
      : '''') == ''hedgerow-nodes'' || (("hnc.x-k8s.io/standalone" in (has(object.metadata.annotations) ? object.metadata.annotations
      : {}) && object.metadata.annotations["hnc.x-k8s.io/standalone"] in ["true"]) && authorizer.group(''policy.hedgerow.dev'').resource(''clusterpolicies'').check(''update'').allowed())))'
  namespaceSelector: {}
- name: objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != 'DELETE' || !(request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
      || (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) ||
      (request.resource.resource == 'namespaces' && request.resource.group == '' && has(oldObject.metadata.deletionTimestamp))))
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: Exists
- name: scale.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: subresources.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-more-than-status
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (has(request.subResource) && !(request.subResource in ['''', ''scale'']) && (("hnc.x-k8s.io/inherited-from" in (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {})) ? (request.subResource != ''status'' || (has(object.metadata.labels) ? object.metadata.labels
      : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || ((has(object.metadata.annotations) ? object.metadata.annotations
      : {}).exists(k, (!(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})[k] != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k])
      && !((request.resource.resource == ''persistentvolumeclaims'' && request.resource.group == '''' && ["pv.kubernetes.io/","volume.beta.kubernetes.io/storage-provisioner","volume.kubernetes.io/"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''deployments'' && request.resource.group == ''apps'' && ["deployment.kubernetes.io/revision"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''daemonsets'' && request.resource.group == ''apps'' && ["deprecated.daemonset.template.generation"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''serviceaccounts'' && request.resource.group == '''' && ["openshift.io/internal-registry-pull-secret-ref"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''services'' && request.resource.group == '''' && ["cloud.google.com/neg-status","field.cattle.io/publicEndpoints","metallb.io/ip-allocated-from-pool","metallb.universe.tf/ip-allocated-from-pool","service.alpha.openshift.io/serving-cert-generation-error","service.alpha.openshift.io/serving-cert-signed-by","service.beta.openshift.io/serving-cert-generation-error","service.beta.openshift.io/serving-cert-signed-by"].exists(p,
      k.startsWith(p))))) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, !(k in
      (has(object.metadata.annotations) ? object.metadata.annotations : {})) && !((request.resource.resource == ''persistentvolumeclaims''
      && request.resource.group == '''' && ["pv.kubernetes.io/","volume.beta.kubernetes.io/storage-provisioner","volume.kubernetes.io/"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''deployments'' && request.resource.group == ''apps'' && ["deployment.kubernetes.io/revision"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''daemonsets'' && request.resource.group == ''apps'' && ["deprecated.daemonset.template.generation"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''serviceaccounts'' && request.resource.group == '''' && ["openshift.io/internal-registry-pull-secret-ref"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''services'' && request.resource.group == '''' && ["cloud.google.com/neg-status","field.cattle.io/publicEndpoints","metallb.io/ip-allocated-from-pool","metallb.universe.tf/ip-allocated-from-pool","service.alpha.openshift.io/serving-cert-generation-error","service.alpha.openshift.io/serving-cert-signed-by","service.beta.openshift.io/serving-cert-generation-error","service.beta.openshift.io/serving-cert-signed-by"].exists(p,
      k.startsWith(p)))))) || (has(object.metadata.finalizers) && object.metadata.finalizers.exists(f, !has(oldObject.metadata.finalizers)
      || !(f in oldObject.metadata.finalizers)) && !request.userInfo.username.matches(''^system:(serviceaccount:kube-system:|[a-z]+-controller-manager$)'')))
      : (((has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, (!(k in (has(oldObject.metadata.labels) ?
      oldObject.metadata.labels : {})) || (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})[k] != (has(object.metadata.labels)
      ? object.metadata.labels : {})[k]) && k.contains(''hnc.x-k8s.io/'')) || (has(oldObject.metadata.labels) ? oldObject.metadata.labels
      : {}).exists(k, !(k in (has(object.metadata.labels) ? object.metadata.labels : {})) && k.contains(''hnc.x-k8s.io/'')))
      || ((has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, (!(k in (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})[k]
      != (has(object.metadata.annotations) ? object.metadata.annotations : {})[k]) && k.contains(''hnc.x-k8s.io/'')) || (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}).exists(k, !(k in (has(object.metadata.annotations) ? object.metadata.annotations
      : {})) && k.contains(''hnc.x-k8s.io/''))))))'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: sources.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-metadata
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((request.operation == ''CREATE'' || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}) || (has(object.metadata.finalizers) ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers)
      ? oldObject.metadata.finalizers : [])) && !((request.resource.resource == ''configmaps'' && request.resource.group ==
      '''' && object.metadata.name in ["config-service-cabundle","config-trusted-cabundle","istio-ca-crl","istio-ca-root-cert","kube-root-ca.crt","odh-kserve-custom-ca-bundle","odh-trusted-ca-bundle","openshift-service-ca.crt"])
      || (request.resource.resource == ''rolebindings'' && request.resource.group == ''rbac.authorization.k8s.io'' && object.metadata.name
      in ["openshift-pipelines-edit","pipelines-scc-rolebinding","system:deployers","system:image-builders","system:image-pullers"])
      || (request.resource.resource == ''configmaps'' && request.resource.group == '''' && (((object.metadata.?labels[?''trust.cert-manager.io/bundle''].orValue(''false'')
      != ''false'' || object.metadata.?labels[?''istio.io/config''].orValue(''false'') != ''false'') && !(has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'') && k != ''hnc.x-k8s.io/bind-check''))))
      || (request.resource.resource == ''secrets'' && request.resource.group == '''' && (object.metadata.?annotations[?''openshift.io/internal-registry-auth-token.service-account''].orValue(''false'')
      != ''false'' || object.metadata.?annotations[?''openshift.io/token-secret.name''].orValue(''false'') != ''false'' ||
      object.metadata.?annotations[?''service.beta.openshift.io/originating-service-name''].orValue(''false'') != ''false''
      || object.metadata.?annotations[?''service.alpha.openshift.io/originating-service-name''].orValue(''false'') != ''false''
      || ((object.metadata.?annotations[?''kubernetes.io/service-account.name''].orValue(''false'') != ''false'' || object.metadata.?annotations[?''management.cattle.io/project-scoped-secret-copy''].orValue(''false'')
      != ''false'' || object.metadata.?labels[?''trust.cert-manager.io/bundle''].orValue(''false'') != ''false'') && !(has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'') && k != ''hnc.x-k8s.io/bind-check''))))
      || (request.resource.resource == ''roles'' && request.resource.group == ''rbac.authorization.k8s.io'' && (((object.metadata.?labels[?''olm.owner''].orValue(''false'')
      != ''false'') && !(has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'')
      && k != ''hnc.x-k8s.io/bind-check'')))) || (request.resource.resource == ''rolebindings'' && request.resource.group
      == ''rbac.authorization.k8s.io'' && (((object.metadata.?labels[?''olm.owner''].orValue(''false'') != ''false'') && !(has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'') && k != ''hnc.x-k8s.io/bind-check''))))
      || (request.resource.resource == ''secrets'' && request.resource.group == '''' && has(object.type) && object.type in
      ["helm.sh/release.v1","kubernetes.io/service-account-token"]) || (has(object.metadata.finalizers) && object.metadata.finalizers.exists(f,
      !(f in ["kubernetes.io/pvc-protection","foregroundDeletion","orphan"])) && !("hnc.x-k8s.io/keep-propagating" in (has(object.metadata.annotations)
      ? object.metadata.annotations : {}) && object.metadata.annotations["hnc.x-k8s.io/keep-propagating"] in ["true"])) ||
      has(object.metadata.deletionTimestamp) || ("openshift.io/description" in (has(object.metadata.annotations) ? object.metadata.annotations
      : {})) || ("propagate.hnc.x-k8s.io/none" in (has(object.metadata.annotations) ? object.metadata.annotations : {}) &&
      object.metadata.annotations["propagate.hnc.x-k8s.io/none"] in ["1","t","T","true","True","TRUE"]) || (("cattle.io/creator"
      in (has(object.metadata.labels) ? object.metadata.labels : {}) && object.metadata.labels["cattle.io/creator"] in ["norman"]))
      || (request.resource.group == '''' ? [request.resource.resource] : [request.resource.resource, request.resource.resource
      + ''.'' + request.resource.group]).map(r, r + ''/'' + object.metadata.name).exists(k, (false))))'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
    - key: hnc.x-k8s.io/has-children
      operator: Exists
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
- name: local-sources.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-metadata
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((request.operation == ''CREATE'' || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}) || (has(object.metadata.finalizers) ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers)
      ? oldObject.metadata.finalizers : [])) && ((request.resource.resource == ''configmaps'' && request.resource.group ==
      '''' && object.metadata.name in ["config-service-cabundle","config-trusted-cabundle","istio-ca-crl","istio-ca-root-cert","kube-root-ca.crt","odh-kserve-custom-ca-bundle","odh-trusted-ca-bundle","openshift-service-ca.crt"])
      || (request.resource.resource == ''rolebindings'' && request.resource.group == ''rbac.authorization.k8s.io'' && object.metadata.name
      in ["openshift-pipelines-edit","pipelines-scc-rolebinding","system:deployers","system:image-builders","system:image-pullers"])
      || (request.resource.resource == ''configmaps'' && request.resource.group == '''' && (((object.metadata.?labels[?''trust.cert-manager.io/bundle''].orValue(''false'')
      != ''false'' || object.metadata.?labels[?''istio.io/config''].orValue(''false'') != ''false'') && !(has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'') && k != ''hnc.x-k8s.io/bind-check''))))
      || (request.resource.resource == ''secrets'' && request.resource.group == '''' && (object.metadata.?annotations[?''openshift.io/internal-registry-auth-token.service-account''].orValue(''false'')
      != ''false'' || object.metadata.?annotations[?''openshift.io/token-secret.name''].orValue(''false'') != ''false'' ||
      object.metadata.?annotations[?''service.beta.openshift.io/originating-service-name''].orValue(''false'') != ''false''
      || object.metadata.?annotations[?''service.alpha.openshift.io/originating-service-name''].orValue(''false'') != ''false''
      || ((object.metadata.?annotations[?''kubernetes.io/service-account.name''].orValue(''false'') != ''false'' || object.metadata.?annotations[?''management.cattle.io/project-scoped-secret-copy''].orValue(''false'')
      != ''false'' || object.metadata.?labels[?''trust.cert-manager.io/bundle''].orValue(''false'') != ''false'') && !(has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'') && k != ''hnc.x-k8s.io/bind-check''))))
      || (request.resource.resource == ''roles'' && request.resource.group == ''rbac.authorization.k8s.io'' && (((object.metadata.?labels[?''olm.owner''].orValue(''false'')
      != ''false'') && !(has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'')
      && k != ''hnc.x-k8s.io/bind-check'')))) || (request.resource.resource == ''rolebindings'' && request.resource.group
      == ''rbac.authorization.k8s.io'' && (((object.metadata.?labels[?''olm.owner''].orValue(''false'') != ''false'') && !(has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, k.contains(''hnc.x-k8s.io/'') && k != ''hnc.x-k8s.io/bind-check''))))
      || (request.resource.resource == ''secrets'' && request.resource.group == '''' && has(object.type) && object.type in
      ["helm.sh/release.v1","kubernetes.io/service-account-token"]) || (has(object.metadata.finalizers) && object.metadata.finalizers.exists(f,
      !(f in ["kubernetes.io/pvc-protection","foregroundDeletion","orphan"])) && !("hnc.x-k8s.io/keep-propagating" in (has(object.metadata.annotations)
      ? object.metadata.annotations : {}) && object.metadata.annotations["hnc.x-k8s.io/keep-propagating"] in ["true"])) ||
      has(object.metadata.deletionTimestamp) || ("openshift.io/description" in (has(object.metadata.annotations) ? object.metadata.annotations
      : {})) || ("propagate.hnc.x-k8s.io/none" in (has(object.metadata.annotations) ? object.metadata.annotations : {}) &&
      object.metadata.annotations["propagate.hnc.x-k8s.io/none"] in ["1","t","T","true","True","TRUE"]) || (("cattle.io/creator"
      in (has(object.metadata.labels) ? object.metadata.labels : {}) && object.metadata.labels["cattle.io/creator"] in ["norman"]))
      || (request.resource.group == '''' ? [request.resource.resource] : [request.resource.resource, request.resource.resource
      + ''.'' + request.resource.group]).map(r, r + ''/'' + object.metadata.name).exists(k, (false))))'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
    - key: hnc.x-k8s.io/has-children
      operator: Exists
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
- name: leaf-sources.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-metadata
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((request.operation == ''CREATE'' || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels)
      ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {}) || (has(object.metadata.finalizers) ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers)
      ? oldObject.metadata.finalizers : [])))'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
    - key: hnc.x-k8s.io/has-children
      operator: DoesNotExist
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
- name: kept.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-kept-objects
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.changes-more-than-status
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && (!has(request.subResource) || request.subResource == '''' || (request.subResource != ''status'' || (has(object.metadata.labels)
      ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || ((has(object.metadata.annotations)
      ? object.metadata.annotations : {}).exists(k, (!(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations
      : {})) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})[k] != (has(object.metadata.annotations)
      ? object.metadata.annotations : {})[k]) && !((request.resource.resource == ''persistentvolumeclaims'' && request.resource.group
      == '''' && ["pv.kubernetes.io/","volume.beta.kubernetes.io/storage-provisioner","volume.kubernetes.io/"].exists(p, k.startsWith(p)))
      || (request.resource.resource == ''deployments'' && request.resource.group == ''apps'' && ["deployment.kubernetes.io/revision"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''daemonsets'' && request.resource.group == ''apps'' && ["deprecated.daemonset.template.generation"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''serviceaccounts'' && request.resource.group == '''' && ["openshift.io/internal-registry-pull-secret-ref"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''services'' && request.resource.group == '''' && ["cloud.google.com/neg-status","field.cattle.io/publicEndpoints","metallb.io/ip-allocated-from-pool","metallb.universe.tf/ip-allocated-from-pool","service.alpha.openshift.io/serving-cert-generation-error","service.alpha.openshift.io/serving-cert-signed-by","service.beta.openshift.io/serving-cert-generation-error","service.beta.openshift.io/serving-cert-signed-by"].exists(p,
      k.startsWith(p))))) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, !(k in
      (has(object.metadata.annotations) ? object.metadata.annotations : {})) && !((request.resource.resource == ''persistentvolumeclaims''
      && request.resource.group == '''' && ["pv.kubernetes.io/","volume.beta.kubernetes.io/storage-provisioner","volume.kubernetes.io/"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''deployments'' && request.resource.group == ''apps'' && ["deployment.kubernetes.io/revision"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''daemonsets'' && request.resource.group == ''apps'' && ["deprecated.daemonset.template.generation"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''serviceaccounts'' && request.resource.group == '''' && ["openshift.io/internal-registry-pull-secret-ref"].exists(p,
      k.startsWith(p))) || (request.resource.resource == ''services'' && request.resource.group == '''' && ["cloud.google.com/neg-status","field.cattle.io/publicEndpoints","metallb.io/ip-allocated-from-pool","metallb.universe.tf/ip-allocated-from-pool","service.alpha.openshift.io/serving-cert-generation-error","service.alpha.openshift.io/serving-cert-signed-by","service.beta.openshift.io/serving-cert-generation-error","service.beta.openshift.io/serving-cert-signed-by"].exists(p,
      k.startsWith(p)))))) || (has(object.metadata.finalizers) && object.metadata.finalizers.exists(f, !has(oldObject.metadata.finalizers)
      || !(f in oldObject.metadata.finalizers)) && !request.userInfo.username.matches(''^system:(serviceaccount:kube-system:|[a-z]+-controller-manager$)''))))'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/kept-by
      operator: Exists
- name: scale.kept.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-kept-objects
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: source-deletions.objects.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /warn-source-deletion
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 1
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.has-a-reader
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (has(request.name) && !request.userInfo.username.matches('^system:(serviceaccount:kube-system:|[a-z]+-controller-manager$)'))
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
    - key: hnc.x-k8s.io/has-children
      operator: Exists
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
- name: baselinebindings.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-baselinebindings
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-spec
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec)
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - baselinebindings
    scope: '*'
  namespaceSelector: {}
- name: namespaceprofiles.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-namespaceprofiles
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-spec
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec)
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - namespaceprofiles
    scope: '*'
  namespaceSelector: {}
- name: namespaces.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-profiled-namespaces
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.touches-profiles
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation == ''CREATE'' ? ("hnc.x-k8s.io/profiles" in (has(object.metadata.annotations) ? object.metadata.annotations
      : {})) : (["hnc.x-k8s.io/profile-keys","hnc.x-k8s.io/profile-state","hnc.x-k8s.io/profiles"].exists(k, object.metadata.?annotations[?k]
      != oldObject.metadata.?annotations[?k]) || oldObject.metadata.?annotations[?''hnc.x-k8s.io/profile-keys''].orValue('''').replace('';'',
      '','').split('','').exists(k, object.metadata.?labels[?k] != oldObject.metadata.?labels[?k] || object.metadata.?annotations[?k]
      != oldObject.metadata.?annotations[?k])))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - namespaces
    - namespaces/finalize
    - namespaces/status
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: certinjections.day2-operations.goharbor.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-certinjections
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.changes-spec
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && (request.operation == ''DELETE'' ? ((has(oldObject.spec) && (has(oldObject.spec.propagation) || has(oldObject.spec.inherit)
      || has(oldObject.spec.inheritable) || (has(oldObject.spec.defaults) && (has(oldObject.spec.defaults.propagation) ||
      has(oldObject.spec.defaults.inherit))))) || (has(oldObject.spec) && (has(oldObject.spec.limits) || has(oldObject.spec.lifecycle)
      || (has(oldObject.spec.tokens) && has(oldObject.spec.tokens.locked) && oldObject.spec.tokens.locked) || (has(oldObject.spec.mesh)
      && has(oldObject.spec.mesh.locked) && oldObject.spec.mesh.locked) || (has(oldObject.spec.sharing) && has(oldObject.spec.sharing.locked)
      && oldObject.spec.sharing.locked)))) : (request.operation == ''CREATE'' || !has(object.spec) || !has(oldObject.spec)
      || object.spec != oldObject.spec || (has(object.metadata.ownerReferences) && (!has(oldObject.metadata.ownerReferences)
      || object.metadata.ownerReferences != oldObject.metadata.ownerReferences))))'
  rules:
  - apiGroups:
    - day2-operations.goharbor.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - certinjections
    scope: '*'
  namespaceSelector: {}
- name: clusterpolicies.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-policies
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.changes-spec
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && (request.operation == ''DELETE'' ? ((has(oldObject.spec) && (has(oldObject.spec.propagation) || has(oldObject.spec.inherit)
      || has(oldObject.spec.inheritable) || (has(oldObject.spec.defaults) && (has(oldObject.spec.defaults.propagation) ||
      has(oldObject.spec.defaults.inherit))))) || (has(oldObject.spec) && (has(oldObject.spec.limits) || has(oldObject.spec.lifecycle)
      || (has(oldObject.spec.tokens) && has(oldObject.spec.tokens.locked) && oldObject.spec.tokens.locked) || (has(oldObject.spec.mesh)
      && has(oldObject.spec.mesh.locked) && oldObject.spec.mesh.locked) || (has(oldObject.spec.sharing) && has(oldObject.spec.sharing.locked)
      && oldObject.spec.sharing.locked)))) : (request.operation == ''CREATE'' || !has(object.spec) || !has(oldObject.spec)
      || object.spec != oldObject.spec || (has(object.metadata.ownerReferences) && (!has(oldObject.metadata.ownerReferences)
      || object.metadata.ownerReferences != oldObject.metadata.ownerReferences))))'
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - clusterpolicies
    scope: '*'
  namespaceSelector: {}
- name: namespacepolicies.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-policies
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.changes-spec
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && (request.operation == ''DELETE'' ? ((has(oldObject.spec) && (has(oldObject.spec.propagation) || has(oldObject.spec.inherit)
      || has(oldObject.spec.inheritable) || (has(oldObject.spec.defaults) && (has(oldObject.spec.defaults.propagation) ||
      has(oldObject.spec.defaults.inherit))))) || (has(oldObject.spec) && (has(oldObject.spec.limits) || has(oldObject.spec.lifecycle)
      || (has(oldObject.spec.tokens) && has(oldObject.spec.tokens.locked) && oldObject.spec.tokens.locked) || (has(oldObject.spec.mesh)
      && has(oldObject.spec.mesh.locked) && oldObject.spec.mesh.locked) || (has(oldObject.spec.sharing) && has(oldObject.spec.sharing.locked)
      && oldObject.spec.sharing.locked)))) : (request.operation == ''CREATE'' || !has(object.spec) || !has(oldObject.spec)
      || object.spec != oldObject.spec || (has(object.metadata.ownerReferences) && (!has(oldObject.metadata.ownerReferences)
      || object.metadata.ownerReferences != oldObject.metadata.ownerReferences))))'
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespacepolicies
    scope: '*'
  namespaceSelector: {}
- name: rolebindings.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-baseline-rolebindings
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.not-the-collector
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != 'DELETE' || !(request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
      || (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) ||
      (request.resource.resource == 'namespaces' && request.resource.group == '' && has(oldObject.metadata.deletionTimestamp))))
      && (!(request.userInfo.username in ["system:kube-controller-manager","system:serviceaccount:kube-system:generic-garbage-collector"]))
  rules:
  - apiGroups:
    - rbac.authorization.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - rolebindings
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: policy.hedgerow.dev/baseline
      operator: Exists
- name: set-aside.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-set-aside-pods
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/set-aside
      operator: Exists
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: hrq.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-hrq
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
  rules:
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - hierarchicalresourcequotas
    scope: '*'
  namespaceSelector: {}
- name: held-quotas.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-resourcequotasstatus
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown.holds-limits
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && (("hnc.x-k8s.io/held-limits" in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    - DELETE
    resources:
    - resourcequotas
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/hrq
      operator: In
      values:
      - 'true'
- name: resourcesquotasstatus.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-resourcequotasstatus
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.is-a-charge.passes-allowance
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.userInfo.username == 'system:apiserver') && (![oldObject.metadata.?annotations[?'hnc.x-k8s.io/allowance'].orValue('')].all(a,
      size(a) <= 4096 && a.startsWith(oldObject.metadata.uid + ';') && a.matches('^[-0-9a-z]+;[0-9a-f]+(;[^;=]+=[0-9]{1,24}(m|[kMGTPE]|[KMGTPE]i)?)*$')
      && has(object.status.used) && has(oldObject.status.used) && size(object.status.used) <= 256 && object.status.used.all(r,
      (r in oldObject.status.used && oldObject.status.used[r] == object.status.used[r]) || [a.split(';' + r + '=')].all(p,
      size(p) == 2 && isQuantity(object.status.used[r]) && !quantity(object.status.used[r]).isGreaterThan(quantity(p[1].split(';')[0]))))))
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - resourcequotas/status
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/hrq
      operator: In
      values:
      - 'true'
- name: all-charges.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-hnc-x-k8s-io-v1alpha2-resourcequotasstatus
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.is-a-charge.within-allowance
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.userInfo.username == 'system:apiserver') && ([oldObject.metadata.?annotations[?'hnc.x-k8s.io/allowance'].orValue('')].all(a,
      size(a) <= 4096 && a.startsWith(oldObject.metadata.uid + ';') && a.matches('^[-0-9a-z]+;[0-9a-f]+(;[^;=]+=[0-9]{1,24}(m|[kMGTPE]|[KMGTPE]i)?)*$')
      && has(object.status.used) && has(oldObject.status.used) && size(object.status.used) <= 256 && object.status.used.all(r,
      (r in oldObject.status.used && oldObject.status.used[r] == object.status.used[r]) || [a.split(';' + r + '=')].all(p,
      size(p) == 2 && isQuantity(object.status.used[r]) && !quantity(object.status.used[r]).isGreaterThan(quantity(p[1].split(';')[0]))))))
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - resourcequotas/status
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: generated-quotas.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-objects
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-metadata
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (((has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels
      : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations)
      ? oldObject.metadata.annotations : {})))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - resourcequotas/status
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/included-namespace
      operator: In
      values:
      - 'true'
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/hrq
      operator: Exists
- name: allowances.hnc.x-k8s.io
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-allowances
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-allowance
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && ((("hnc.x-k8s.io/hrq" in (has(object.metadata.labels) ? object.metadata.labels : {}) && object.metadata.labels["hnc.x-k8s.io/hrq"]
      in ["true"]) && !("hnc.x-k8s.io/inherited-from" in (has(object.metadata.labels) ? object.metadata.labels : {}))) &&
      ((("hnc.x-k8s.io/hrq" in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) && oldObject.metadata.labels["hnc.x-k8s.io/hrq"]
      in ["true"]) && !("hnc.x-k8s.io/inherited-from" in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})))
      ? oldObject.metadata.?annotations[?''hnc.x-k8s.io/allowance''] != object.metadata.?annotations[?''hnc.x-k8s.io/allowance'']
      : object.metadata.?annotations[?''hnc.x-k8s.io/allowance''].hasValue()))'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - resourcequotas
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/hrq
      operator: In
      values:
      - 'true'
- name: shares.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-shares
      port: 443
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.changes-spec-or-trust
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec || object.metadata.?annotations[?'policy.hedgerow.dev/trusted']
      != oldObject.metadata.?annotations[?'policy.hedgerow.dev/trusted'])
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - shares
    scope: '*'
  namespaceSelector: {}
- name: pulled.shares.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-pulled-mirrors
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - configmaps
    - secrets
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/delivered
      operator: In
      values:
      - pulled
- name: reflected.shares.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-reflected-sources
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.allows-reflection
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (("reflector.v1.k8s.emberstack.com/reflection-allowed" in (has(object.metadata.annotations) ? object.metadata.annotations
      : {})) && (request.operation == ''CREATE'' || object.metadata.annotations != oldObject.metadata.?annotations.orValue({})))'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
  objectSelector:
    matchExpressions:
    - key: hnc.x-k8s.io/inherited-from
      operator: DoesNotExist
    - key: hnc.x-k8s.io/delivered
      operator: DoesNotExist
- name: witness.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.no-dry-run.not-teardown.is-recorded
    expression: '(!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (!has(request.dryRun) || !request.dryRun) && (request.operation != ''DELETE'' || !(request.userInfo.username == ''system:serviceaccount:kube-system:namespace-controller''
      || (request.userInfo.username == ''system:kube-controller-manager'' && (!has(request.name) || request.name == ''''))
      || (request.resource.resource == ''namespaces'' && request.resource.group == '''' && has(oldObject.metadata.deletionTimestamp))))
      && (request.operation == ''CREATE'' ? true : request.operation == ''DELETE'' ? !has(oldObject.metadata.deletionTimestamp)
      : request.resource.group == '''' ? object.metadata.?annotations[?''hnc.x-k8s.io/subnamespace-of''] != oldObject.metadata.?annotations[?''hnc.x-k8s.io/subnamespace-of'']
      : request.resource.resource == ''subnamespaceanchors'' ? object.metadata.?annotations != oldObject.metadata.?annotations
      : object.?spec != oldObject.?spec)'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespaces
    - namespaces/finalize
    - namespaces/status
    scope: '*'
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - subnamespaceanchors
    scope: '*'
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - hierarchyconfigurations
    scope: '*'
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespacepolicies
    scope: '*'
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - clusterpolicies
    scope: '*'
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - hncconfigurations
    scope: '*'
  - apiGroups:
    - hnc.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - hierarchicalresourcequotas
    scope: '*'
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - baselinebindings
    scope: '*'
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespaceprofiles
    scope: '*'
  - apiGroups:
    - day2-operations.goharbor.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - certinjections
    scope: '*'
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - shares
    scope: '*'
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - hnc-system
      - kube-node-lease
      - kube-public
      - kube-system
- name: namespacehistories.policy.hedgerow.dev
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: hnc-webhook-service
      namespace: hnc-system
      path: /validate-namespacehistories
      port: 443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: NoneOnDryRun
  matchConditions:
  - name: not-hedgerow.not-teardown
    expression: (!(request.userInfo.username in ["system:serviceaccount:hnc-system:hedgerow","system:serviceaccount:hnc-system:hedgerow-webhook"]))
      && (request.operation != 'DELETE' || !(request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
      || (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) ||
      (request.resource.resource == 'namespaces' && request.resource.group == '' && has(oldObject.metadata.deletionTimestamp))))
  rules:
  - apiGroups:
    - policy.hedgerow.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - namespacehistories
    scope: '*'
  namespaceSelector: {}
