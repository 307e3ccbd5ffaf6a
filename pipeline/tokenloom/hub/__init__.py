"""Publishing: gather a parcel, plan its changes to a repository, and deliver them as one commit."""
