"""What classification and events share: fitting, counting and describing alarms."""
