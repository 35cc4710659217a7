# Süer Tümen and Nergiz, "Federated Learning-Based CNN Models for Orthodontic Skeletal Classification and Diagnosis"
# (Diagnostics 15(7):920, 2025): DenseNet121 and its five variants, alone, pooled and federated.
#
# This is the published recipe, whose random crops distort the angle that defines the class. For a model to use, leave
# out `augmentation` and `head`, and give every site landmarks.
#
# Three things differ from the paper. The round is chosen on validation patients, where the paper reports peak scores.
# The baselines train as long as the federation does, where the paper's stop at 100 epochs. And the paper crops each
# image to the front of the face, which `task.crop` can do.
#
# Locally each `path` is relative to this file: fedwright run cephalogram-paper.yaml --out out/cephalogram-paper
# In a cluster it is a folder on the site's claim. Remove `centralized` there, since it pools the images.
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: cephalogram-paper
spec:
  task:
    preset: cephalogram
    classes: [I, II, III]
    anbStandard: isbi
    head: class
    augmentation: paper
    imageSize: 224
  strategy: {name: fedavg}
  training:
    rounds: 50
    localEpochs: 5
    batchSize: 64
    optimizer: {name: adam, learningRate: 0.001}
    schedule: {name: constant}
    patience: 0
  study:
    baselines: [local, centralized]
    # The paper's other networks are vgg11-bn, shufflenet, inception-v3, alexnet and convmixer: see docs/models.md.
    models:
      - {name: densenet121, pretrained: true}
      - {name: densenet121-ca, pretrained: true}
      - {name: densenet121-se, pretrained: true}
      - {name: densenet121-sa, pretrained: true}
      - {name: densenet121-sa-se, pretrained: true}
      - {name: densenet121-spp, pretrained: true}
    folds: 5
  sites:
    - name: dicle
      gpus: 1
      data:
        claimName: cephalograms
        path: dicle
        table: labels.csv # columns image, patient, and label or landmarks
        anbStandard: dicle # as in the paper, the two sites draw the class boundaries differently
    - name: isbi
      gpus: 1
      data:
        claimName: cephalograms
        path: isbi
        table: senior.csv # columns image, patient, S_x, S_y, N_x, N_y, A_x, A_y, B_x, B_y
  storage: {url: "s3://models/cephalogram-paper", secretName: s3}
