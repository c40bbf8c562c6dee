SELECT a.run_id, u.study, a.kind, a.headline, a.sent_at, a.delivered
FROM ep_alert a
JOIN ep_run u ON u.run_id = a.run_id
