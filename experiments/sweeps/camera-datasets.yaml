# CAMERA and our other video recipes on the dataset that is given, beside the figures quoted for that dataset.
seeds: 3
variants:
  CAMERA: {recipe: camera}
  LOTVS-CAP: {recipe: lotvs-cap}
  DSA-RNN: {recipe: dsa-rnn}
  AdaLEA: {recipe: dsa-rnn, model.adalea: true}
  Looming: {recipe: looming}
tables:
  CAMERA, Table 1:
    datasets: [dada, cap]
    source: They are from the CAMERA paper, on DADA-2000. DRIVE's TTA@50 of 3.657 is what EAR lists as TTA0.5.
    columns: {AP: paper.ap, AUC: paper.auc, TTA@50: paper.tta_r50, mTTA: paper.mtta}
    quoted:
      DRIVE: ["0.72", "0.69", "3.657", "4.295"]
      LOTVS-CAP: ["0.75", "0.82", "3.951", "4.464"]
      CAMERA: ["0.8052", "0.8964", "4.0583", "4.4837"]
  CAMERA, Table 2, CCD:
    datasets: [ccd]
    source: They are from the CAMERA paper, on CCD's official split, which only --protocol paper uses. It does not name its evaluator, and UString's is used here.
    columns: {AP (%): [paper.ustring_ap, 100], mTTA: paper.ustring_mtta}
    quoted:
      UString: ["99.5", "4.73"]
      GSC: ["99.3", "3.58"]
      CRASH: ["99.6", "4.91"]
      W3AL: ["99.7", "3.93"]
      CAMERA: ["99.7", "4.76"]
  CAMERA, Table 2, DAD:
    datasets: [dad]
    source: They are from the CAMERA paper, on DAD. It does not name its evaluator, and UString's is used here.
    columns: {AP (%): [paper.ustring_ap, 100], mTTA: paper.ustring_mtta}
    quoted:
      UString: ["53.7", "3.53"]
      GSC: ["60.4", "2.55"]
      CRASH: ["65.3", "3.05"]
      W3AL: ["69.2", "4.26"]
      CAMERA: ["77.8", "4.18"]
  The columns of CAMERA's Table 2, on A3D:
    datasets: [a3d]
    source: >-
      The paper's figures are left out. Its A3D has 114 clips without an accident among 1,201, and the released one has
      2 among 1,500, on which any scores get an AP near 100%.
    columns: {AP (%): [paper.ustring_ap, 100], mTTA: paper.ustring_mtta}
