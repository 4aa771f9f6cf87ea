# Lets the recovery job, and nothing else, fetch plugins from a registry that wants a login.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
configMapGenerator:
  - name: hookrun-settings
    behavior: replace
    files: [hookrun.toml]
patches:
  - path: recover.yaml
