image:
  repository: cleave # built from deploy/Containerfile
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret with certificate.pem, key.pem and credentials.json, from `cleave token add`.
stateSecret: ""

# Any volume source with models to publish, such as {persistentVolumeClaim: {claimName: models}}.
models: {}

# What a replica keeps of its devices' uploads. They upload again to a new replica.
storeGigabytes: 10

# More flags for `cleave serve`, such as ["--link", "100Mbit"].
flags: []

# A stopping replica serves for drainSeconds, while the Service drops it. Then its running
# requests have finishSeconds, which should be longer than the server's --time-limit.
drainSeconds: 5
finishSeconds: 25

replicas: 2 # without autoscaling
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 8
  cpuPercent: 70

# The server takes its number of threads from the CPU limit.
resources:
  requests: {cpu: 2, memory: 2Gi}
  limits: {cpu: 2, memory: 2Gi}

service:
  type: LoadBalancer
  port: 7480
  annotations: {}
  affinitySeconds: 10800

nodeSelector: {}
tolerations: []
