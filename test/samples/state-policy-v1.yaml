apiVersion: trueup.dev/v1
kind: StatePolicy
kinds:
  - kind: Database.example.com
    preset: none
    selector: { matchLabels: { tier: production } }
    status: [id, endpoint]
    references:
      - path: status.volumes[*].ref
      - { path: spec.passwordSecret, kind: Secret }
    owned: [Secret]
    pause: { field: spec.suspend, value: true, acknowledged: status.phase == "Suspended" }
