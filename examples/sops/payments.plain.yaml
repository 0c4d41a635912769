# An encrypted file needs a key, and no key belongs in a repository, so this example starts in the clear:
#   age-keygen -o ~/example.key && export SOPS_AGE_KEY_FILE=~/example.key
#   sops --encrypt --age "$(age-keygen -y ~/example.key)" --encrypted-regex '^(data|stringData)$' \
#     payments.plain.yaml > payments.sops.yaml
apiVersion: v1
kind: Secret
metadata:
  name: payments
stringData:
  token: only-an-example-token
