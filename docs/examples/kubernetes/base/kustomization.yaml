# roll-out.sh puts the release's name in place of `unreleased`, in the image's tag and in the names
# of the Jobs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - accounts.yaml
  - migrate.yaml
  - recover.yaml
  - nodes.yaml
images:
  - name: hookrun
    newName: registry.example.com/hookrun
    newTag: unreleased
configMapGenerator:
  - name: hookrun-settings
    files: [hookrun.toml]
