# Gholami et al., "Federated learning for diagnosis of age-related macular degeneration" (Frontiers in Medicine
# 10:1259017, 2023), with the vision transformer. amd-paper.yaml is the same study with ResNet18.
#
# Bring the three data sets. Each table has the columns image, label (normal or amd) and patient. Of OCTA-500, list
# slices 100-180 of the 3 mm volumes and 160-240 of the 6 mm ones.
#
# Locally each `path` is relative to this file: fedwright run amd-paper-vit.yaml --out out/amd-paper-vit
# In a cluster it is a folder on the site's claim. Remove `centralized` there, since it pools the images.
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: amd-paper-vit
spec:
  task:
    preset: oct # elastic and affine changes, and flips, as published
    classes: [normal, amd]
    imageSize: 128
  model: {name: vit, pretrained: false}
  training:
    rounds: 10
    localEpochs: 1 # the paper also tries 5 and 10
    batchSize: 64
    schedule: {name: constant}
    # For the centralised arm. Each site has published settings of its own, below.
    optimizer: {name: adamw, learningRate: 0.0002, weightDecay: 0.000003, beta1: 0.80, beta2: 0.96}
  study:
    baselines: [local, centralized]
    strategies: [{name: fedavg}, {name: fedprox}, {name: fedsr}, {name: fedmri}, {name: apfl}]
    repeats: 10
  sites:
    - name: kermany # DS1
      gpus: 1
      data:
        claimName: oct-scans
        path: kermany # NORMAL/NORMAL-1017237-1.jpeg, DRUSEN/...
        labelMap: {DRUSEN: amd}
        ignoreLabels: [CNV, DME]
        patientPattern: '-(\d+)-'
      training:
        optimizer: {learningRate: 0.0001, weightDecay: 0.00002, beta1: 0.83, beta2: 0.98}
    - name: srinivasan # DS2
      gpus: 1
      data:
        claimName: retina
        path: srinivasan
        table: labels.csv
        split: {validation: 0.067, test: 0.2} # 11, 1 and 3 of each class's 15 subjects
      training:
        optimizer: {learningRate: 0.0004, weightDecay: 0.00002, beta1: 0.81, beta2: 0.90}
    - name: octa500 # DS3
      gpus: 1
      data: {claimName: retina, path: octa500, table: labels.csv}
      training:
        optimizer: {learningRate: 0.00004, weightDecay: 0.00004, beta1: 0.83, beta2: 0.94}
  storage: {url: "s3://models/amd-paper-vit", secretName: s3}
