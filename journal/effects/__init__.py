"""The one seam through which every file action, sync and COMMIT passes."""
