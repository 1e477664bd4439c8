apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cleave.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "cleave.selector" . | nindent 6 }}
