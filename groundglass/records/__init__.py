"""What the deployed app keeps: accounts, history, feedback and the audit trail."""
