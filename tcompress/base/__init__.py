"""What every other package stands on: arrays, boxes, threads and the disk."""
