-- The functions of SQLite's that the statements use.
CREATE FUNCTION iif(BOOLEAN, ANYCOMPATIBLE, ANYCOMPATIBLE) RETURNS ANYCOMPATIBLE
LANGUAGE sql IMMUTABLE AS 'SELECT CASE WHEN $1 THEN $2 ELSE $3 END';
CREATE FUNCTION min(ANYCOMPATIBLE, ANYCOMPATIBLE) RETURNS ANYCOMPATIBLE
LANGUAGE sql IMMUTABLE AS 'SELECT CASE WHEN $1 <= $2 THEN $1 WHEN $1 > $2 THEN $2 END';
CREATE FUNCTION max(ANYCOMPATIBLE, ANYCOMPATIBLE) RETURNS ANYCOMPATIBLE
LANGUAGE sql IMMUTABLE AS 'SELECT CASE WHEN $1 >= $2 THEN $1 WHEN $1 < $2 THEN $2 END';
CREATE AGGREGATE total(BIGINT) (SFUNC = int8pl, STYPE = BIGINT, INITCOND = 0);
CREATE FUNCTION as_blob(TEXT) RETURNS BYTEA
LANGUAGE sql STABLE AS $$ SELECT convert_to($1, 'UTF8') $$;
CREATE FUNCTION as_blob(BYTEA) RETURNS BYTEA LANGUAGE sql IMMUTABLE AS 'SELECT $1';
-- Few rows, so that the planner starts from them and not from the table that they are joined to.
CREATE FUNCTION json_each(TEXT) RETURNS TABLE (value JSONB, atom TEXT)
LANGUAGE plpgsql IMMUTABLE ROWS 1 AS $$ BEGIN
    RETURN QUERY
    SELECT item, CASE WHEN jsonb_typeof(item) NOT IN ('array', 'object') THEN item #>> '{}' END
    FROM jsonb_array_elements($1::JSONB) AS item;
END $$;
CREATE FUNCTION json_extract(JSONB, JSONPATH) RETURNS TEXT
LANGUAGE sql IMMUTABLE AS $$ SELECT jsonb_path_query_first($1, $2) #>> '{}' $$;
-- In PL/pgSQL, since an aggregate's step in SQL is planned again by each statement that uses it.
CREATE FUNCTION json_with_item(TEXT, BIGINT) RETURNS TEXT LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN left($1, -1) || CASE $1 WHEN '[]' THEN '' ELSE ',' END || $2 || ']';
END $$;
CREATE AGGREGATE json_group_array(BIGINT) (SFUNC = json_with_item, STYPE = TEXT, INITCOND = '[]');
CREATE FUNCTION json_with_member(TEXT, TEXT, TEXT) RETURNS TEXT LANGUAGE sql STABLE AS $$
    SELECT left($1, -1) || CASE $1 WHEN '{}' THEN '' ELSE ',' END
        || to_json($2)::TEXT || ':' || to_json($3)::TEXT || '}'
$$;
CREATE AGGREGATE json_group_object(TEXT, TEXT) (
    SFUNC = json_with_member, STYPE = TEXT, INITCOND = '{}'
);
