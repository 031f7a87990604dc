"""The perceptron of the continuous models, with its tuned evaluation."""
