# Is federating worth it for each hospital? Five-fold cross-validation of each site alone, the pooled images and three
# strategies. Pooling needs all images on one machine, so this is for `fedwright run`; for a cluster, remove
# `centralized`.
#
# Copy the file beside your data and run: fedwright run amd-study.yaml --out out/amd-study
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: amd-study
spec:
  task:
    preset: oct
    classes: [normal, amd]
  training:
    rounds: 5
  study:
    baselines: [local, centralized]
    strategies: [{name: fedavg}, {name: fedprox}, {name: apfl}]
    folds: 5
  sites:
    - name: kermany
      shareLocalModel: true
      data:
        claimName: oct-scans
        path: kermany
        labelMap: {DRUSEN: amd}
        patientPattern: '-(\d+)-'
    - name: noor
      shareLocalModel: true
      data: {claimName: retina, path: noor, table: labels.csv}
