resources:
  - ../base
images:
  - { name: registry.example/db, newTag: '17' }
