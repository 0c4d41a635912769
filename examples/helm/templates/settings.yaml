apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  memory: {{ .Values.memory | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Version | quote }}
