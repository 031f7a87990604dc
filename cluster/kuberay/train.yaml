# Trains on four GPU pods, and goes on with fewer while lost ones are replaced.
#   kubectl create secret generic fen-dist-storage --from-env-file=storage.env   # AWS_* variables
#   kubectl apply -f cluster/kuberay/train.yaml
# Change the image, the bucket and the nodes.
# A RayJob that has ended stays so. To resume from run.dir, delete it and apply the file again:
#   kubectl delete rayjob fen-dist-train
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fen-dist-train
spec:
  entrypoint: >-
    python -m fen_dist.train
    data.store=s3://my-bucket/currents.zarr
    run.dir=s3://my-bucket/runs/currents
    'train.workers=[1,4]'
  shutdownAfterJobFinishes: true
  # If the head is lost, KubeRay starts a new cluster and runs the same command.
  backoffLimit: 3
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        # The head prepares the store and drives the job; it takes no workers.
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: ray-head
              image: fen_dist:0.1.0
              envFrom:
                - secretRef:
                    name: fen-dist-storage
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: fen_dist:0.1.0
                envFrom:
                  - secretRef:
                      name: fen-dist-storage
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
