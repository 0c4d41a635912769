# Written by `trueup lock`.
apiVersion: trueup.dev/v1
kind: Lock
charts:
  - repository: https://charts.example/stable
    name: cache
    range: ^1.2
    version: 1.4.0
    sha256: 5e1ecee06a7fc06f305ae5c12acfe7a7f67b8ece7af76932ed3afab00c3c6921
