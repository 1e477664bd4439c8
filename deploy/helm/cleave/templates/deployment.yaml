apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cleave.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "cleave.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cleave.selector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds .Values.finishSeconds }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "cleave.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cleave
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=0.0.0.0:7480
            - --no-join
            - --state=/etc/cleave
            - --store=/var/cache/cleave
            - --quota={{ .Values.storeGigabytes }}GB
            - --drain={{ .Values.drainSeconds }}s
            {{- if .Values.models }}
            - --models=/models
            {{- end }}
            {{- range .Values.flags }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 7480}
          # It listens only once the published models are loaded.
          startupProbe:
            httpGet: {path: /v2/health/live, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /v2/health/live, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath, so that a changed Secret reaches the running replicas.
            - {name: state, mountPath: /etc/cleave, readOnly: true}
            - {name: store, mountPath: /var/cache/cleave}
            {{- if .Values.models }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          secret:
            secretName: {{ required "set stateSecret: see docs/operations.md" .Values.stateSecret | quote }}
            defaultMode: 0440
        # Past this limit the pod is evicted, so it leaves room for uploads in progress.
        - name: store
          emptyDir: {sizeLimit: {{ addf .Values.storeGigabytes 2 }}G}
        {{- with .Values.models }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
