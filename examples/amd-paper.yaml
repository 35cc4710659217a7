# Gholami et al., "Federated learning for diagnosis of age-related macular degeneration" (Frontiers in Medicine
# 10:1259017, 2023), with ResNet18. amd-paper-vit.yaml is the same study with the vision transformer.
#
# Bring the three data sets. Each table has the columns image, label (normal or amd) and patient. Of OCTA-500, list
# slices 100-180 of the 3 mm volumes and 160-240 of the 6 mm ones.
#
# Locally each `path` is relative to this file: fedwright run amd-paper.yaml --out out/amd-paper
# In a cluster it is a folder on the site's claim. Remove `centralized` there, since it pools the images.
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: amd-paper
spec:
  task:
    preset: oct # elastic and affine changes, and flips, as published
    classes: [normal, amd]
    imageSize: 128
  model: {name: resnet18, pretrained: false}
  training:
    rounds: 10
    localEpochs: 1 # the paper also tries 5 and 10
    batchSize: 64
    schedule: {name: constant}
    # For the centralised arm. Each site has published settings of its own, below.
    optimizer: {name: adamw, learningRate: 0.0006, weightDecay: 0.00005, beta1: 0.90, beta2: 0.92}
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
        optimizer: {learningRate: 0.0005, weightDecay: 0.000001, beta1: 0.88, beta2: 0.93}
    - name: srinivasan # DS2
      gpus: 1
      data:
        claimName: retina
        path: srinivasan
        table: labels.csv
        split: {validation: 0.067, test: 0.2} # 11, 1 and 3 of each class's 15 subjects
      training:
        optimizer: {learningRate: 0.00004, weightDecay: 0.00004, beta1: 0.83, beta2: 0.94}
    - name: octa500 # DS3
      gpus: 1
      data: {claimName: retina, path: octa500, table: labels.csv}
      training:
        optimizer: {learningRate: 0.00004, weightDecay: 0.00004, beta1: 0.83, beta2: 0.94}
  storage: {url: "s3://models/amd-paper", secretName: s3}
