-- In a database that publishes every table, one without a primary key would refuse each UPDATE
-- and DELETE. Elsewhere this costs nothing.
ALTER TABLE clock_history REPLICA IDENTITY FULL;
ALTER TABLE last_revision REPLICA IDENTITY FULL;
ALTER TABLE plugin_config REPLICA IDENTITY FULL;
ALTER TABLE plugin_generation REPLICA IDENTITY FULL;
ALTER TABLE plugin_storage REPLICA IDENTITY FULL;
ALTER TABLE secret_key REPLICA IDENTITY FULL;
