# EKS, with ElastiCache, MSK by IAM, and RDS as the archive.

images:
  registry: 111122223333.dkr.ecr.eu-west-1.amazonaws.com

# rediss://:TOKEN@HOST:6379, or rediss+cluster:// in cluster mode. ElastiCache evicts by default:
# give it a parameter group with maxmemory-policy noeviction.
redis:
  existingSecret: {name: redis, key: url}

sources:
  default:
    url: "kafka://b-1.events.example.kafka.eu-west-1.amazonaws.com:9098,\
      b-2.events.example.kafka.eu-west-1.amazonaws.com:9098\
      ?sasl.oauthbearer.method=aws_msk_iam&aws.region=eu-west-1"

# postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=require
archive:
  existingSecret: {name: archive, key: url}

# The role must read the topics, write the dead letters' topic, and use the consumer groups.
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/watcher

allowCallbacks: ["http://*.routers.graph.svc.cluster.local:4010"]

watcher:
  autoscaling: {enabled: true}
