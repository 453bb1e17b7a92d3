"""Post opmetrics' news to a chat: `python deployments/notify.py WEBHOOK_URL`.

Run it once, with PREFECT_API_URL set. Slack and Mattermost take a message of this form.
"""

import sys

from prefect.automations import Automation
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.events.actions import SendNotification
from prefect.events.schemas.automations import EventTrigger

EVENTS = ("proposed", "promoted", "rethresholded", "rejected", "rolled-back", "failed")
MESSAGE = """\
{{ event.resource.name }}: {{ event.payload.summary }}
{{ event.payload.reason }}
{% if event.payload.proposal %}Proposal: {{ event.payload.proposal }}
{% endif %}{{ event.payload.url or "" }}"""

if __name__ == "__main__":
    chat = CustomWebhookNotificationBlock(
        name="opmetrics",
        url="{{ address }}",
        secrets={"address": sys.argv[1]},
        json_data={"text": "{{ body }}"},
    )
    Automation(
        name="opmetrics",
        trigger=EventTrigger(expect={f"opmetrics.{name}" for name in EVENTS}),
        actions=[SendNotification(block_document_id=chat.save("opmetrics"), body=MESSAGE)],
    ).create()
