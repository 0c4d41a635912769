# yaml-language-server: $schema=../../schema/project.json
#
# A cluster's add-ons as one project. First serve its charts, and encrypt its secret:
#   helm package charts/* --destination repository && helm repo index repository
#   python3 -m http.server 8879 --bind 127.0.0.1 --directory repository &
#   age-keygen -o ~/example.key && export SOPS_AGE_KEY_FILE=~/example.key
#   sops --encrypt --age "$(age-keygen -y ~/example.key)" values/metrics.plain.yaml > values/metrics.sops.yaml
# Then:
#   trueup lock && trueup apply -n addons --create-namespace
apiVersion: trueup.dev/v1
kind: Project
name: addons
params: { domain: cluster.example }
paramsSchema:
  required: [domain]
  properties:
    domain: { type: string, format: hostname }
components:
  ingress:
    chart: { repository: 'http://127.0.0.1:8879', name: ingress, version: ^1.0.0 }
    namespace: ingress
    valuesFiles: [values/ingress.yaml]
  metrics:
    chart: { repository: 'http://127.0.0.1:8879', name: metrics, version: 0.3.0 }
    namespace: monitoring
    valuesFiles: [values/metrics.sops.yaml]
  routes:
    path: network
    namespace: monitoring
    substitute: true
overrides:
  # The chart has no value for this.
  - resources: [{ component: ingress, kind: Deployment }]
    merge: { spec: { template: { spec: { priorityClassName: system-cluster-critical } } } }
ignore:
  # The chart makes a new key each time that it or its values change.
  - resources: [{ component: metrics, kind: Secret }]
    paths: [data.sessionKey]
