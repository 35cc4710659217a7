# Skeletal class from lateral cephalograms. The tables have landmarks, so the model learns to find N, A and B, and the
# class follows from their angle. `fedwright predict --draw` shows its reasons.
#
# Each table has the columns image, patient, S_x, S_y, N_x, N_y, A_x, A_y, B_x and B_y.
# Copy the file beside your data and run: fedwright run cephalogram.yaml --out out/cephalogram
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: cephalogram
spec:
  task:
    preset: cephalogram
    classes: [I, II, III]
    anbStandard: isbi
  sites:
    - name: north
      data: {claimName: radiographs-north, path: north, table: landmarks.csv}
    - name: south
      data: {claimName: radiographs-south, path: south, table: landmarks.csv}
