apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  sessionKey: {{ randAlphaNum 24 | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
data:
  externalUrl: https://metrics.{{ .Values.domain }}
  remoteWrite: https://store.example/write?token={{ .Values.remoteWrite.token }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: { app: metrics }
  ports:
    - { name: http, port: 9090 }
