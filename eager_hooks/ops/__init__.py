"""What is known of TensorFlow's ops and functions, and how to run them on its kernels."""
