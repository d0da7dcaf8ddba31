apiVersion: batch/v1
kind: CronJob
metadata:
  name: dkmeans-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 8
      podFailurePolicy:
        rules:
          - action: FailJob # Bad input does not mend by itself.
            onExitCodes: { operator: In, values: [2] }
          - action: Ignore # Preemption uses up no try.
            onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      template:
        metadata:
          labels: { app.kubernetes.io/name: dkmeans-nightly }
        spec:
          restartPolicy: Never
          containers:
            - name: dkmeans
              image: example.org/dkmeans:0.1.0
              command: [sh, -c, "exec dkmeans run /srv/dkmeans/nightly.yaml --set date=`date +%F`"]
              resources:
                limits: { cpu: "4", memory: 8Gi }
              volumeMounts: [{ name: data, mountPath: /srv/dkmeans }]
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: dkmeans }
