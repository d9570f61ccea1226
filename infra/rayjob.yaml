# One sweep on Kubernetes, with KubeRay 1.5.1 or later. Push docker/Dockerfile's image, name it below, then:
#   kubectl create secret generic sweepkit --from-env-file=infra/cluster.env
#   kubectl apply -f infra/rayjob.yaml
# The claim sweepkit-data holds your data. sweepkit-home keeps the sweep's record, so that the same
# job resumes after the head is lost.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: sweepkit-home}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 200Gi}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: sweepkit}
spec:
  entrypoint: sweepkit sweep classify data.source=/data sweep.trials=64
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: &image REGISTRY/sweepkit:0.1.0
              envFrom: &settings [{secretRef: {name: sweepkit}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: home, mountPath: /home/sweepkit/.sweepkit}
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - {name: home, persistentVolumeClaim: {claimName: sweepkit-home}}
            - {name: data, persistentVolumeClaim: {claimName: sweepkit-data}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *settings
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
