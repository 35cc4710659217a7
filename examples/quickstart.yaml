# Two made-up hospitals train one classifier on synthetic scans. It needs no download, volume or GPU.
#
#   fedwright run examples/quickstart.yaml --out out/quickstart
#   kubectl apply -f examples/quickstart.yaml
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: quickstart
spec:
  task:
    preset: generic # varies brightness in training, as the two scanners do
    classes: [normal, amd]
    imageSize: 64
  model: {name: resnet18, pretrained: false}
  training:
    rounds: 6
    localEpochs: 2
  sites:
    - name: synthetic-north
      data: {synthetic: {images: 300}}
    - name: synthetic-south
      data: {synthetic: {images: 200}}
