"""Every interface that users call, timed beside its fastest peer."""
