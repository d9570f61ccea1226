"""Using a trained model: prediction, evaluation, export and serving."""
