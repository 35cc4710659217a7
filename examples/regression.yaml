# Age from fundus photographs at two hospitals. Each table has the columns image, patient and age.
#
# In a cluster, each `path` is a folder on the site's claim. Locally it is relative to this file, so copy the file
# beside your data and run: fedwright run regression.yaml --out out/age
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: age
spec:
  task:
    kind: regression
    targets: [age] # list more columns to predict several numbers with one model
  sites:
    - name: north
      gpus: 1
      data: {claimName: fundus, path: north, table: ages.csv}
    - name: south
      data: {claimName: fundus, path: south, table: ages.csv}
  storage: {url: "s3://models/age", secretName: s3}
