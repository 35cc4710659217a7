# Retrains the AMD model every Sunday night, and promotes it only if no hospital is worse off.
#
#   kubectl apply -f examples/schedule.yaml
#   fedwright trigger amd      # the first run, without waiting for Sunday
apiVersion: fedwright.io/v1alpha1
kind: FederatedSchedule
metadata:
  name: amd
spec:
  schedule: "30 2 * * SUN"
  timeZone: Europe/Berlin
  startingDeadlineSeconds: 72000 # a late run may start until Sunday evening
  template:
    metadata:
      labels: {team: retina}
    spec:
      task:
        preset: oct
        classes: [normal, amd]
      model: {name: resnet18, pretrained: true}
      training: {rounds: 10}
      promotion:
        margin: 0.02
        floors: {auc: 0.9}
      deadlines:
        experimentSeconds: 43200 # a run that hangs must not hold up next week's
      sites:
        - name: north
          gpus: 1
          data:
            claimName: oct-scans
            path: kermany
            labelMap: {DRUSEN: amd}
            patientPattern: '-(\d+)-'
        - name: south
          data: {claimName: retina, path: noor, table: labels.csv}
      storage: {url: "s3://models/amd", secretName: s3}
