"""What classification and events share: how alarms are fitted, counted and described."""
