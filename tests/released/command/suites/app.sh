echo fps 30
