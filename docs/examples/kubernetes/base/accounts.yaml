# For the migration and the nodes, which never call Kubernetes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hookrun
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hookrun-recover
---
# It is made here, because `create` cannot be limited to one name. Give it no data: the recovery
# job writes that, and applying this again leaves it alone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hookrun-packages
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hookrun-recover
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hookrun-packages]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hookrun-recover
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hookrun-recover
subjects:
  - kind: ServiceAccount
    name: hookrun-recover
