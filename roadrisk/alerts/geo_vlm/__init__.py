"""The language model of the Geo-Context alerts, fine-tuned with its backbone frozen."""
