# CNN-XGBoost with each pair of kernel sizes. A search among one pair gives that pair's MAPE.
recipe: cnn-xgboost
reads: fars
seeds: 3
options: {model.kernel_search: true, model.grid_search: false, model.size_curve: 0}
variants:
  3 and 3: {model.kernels: [[3, 3]]}
  3 and 5: {model.kernels: [[3, 5]]}
  5 and 3: {model.kernels: [[5, 3]]}
  5 and 5: {model.kernels: [[5, 5]]}
tables:
  CNN-XGBoost, Table 4:
    source: They are from the CNN-XGBoost paper, on FARS. Ours is the CNN's, cross-validated on the training rows, with the classes numbered from 1.
    columns: {MAPE (%): kernel_mape}
    quoted:
      3 and 3: ["11.3"]
      3 and 5: ["14.7"]
      5 and 3: ["15.1"]
      5 and 5: ["19.6"]
