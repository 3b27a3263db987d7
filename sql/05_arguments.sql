-- Argument validation for the macros: normalize a value to its spelling in the tables, or raise an error.

CREATE MACRO one_of(given, choices) AS (
    SELECT CASE
        WHEN normalized_value IS NULL OR list_contains(choices, normalized_value) THEN normalized_value
        ELSE error(concat('''', given, ''' is no choice here. Choose from ', array_to_string(choices, ', '), '.'))
    END
    FROM (SELECT replace(regexp_replace(lower(trim(given::VARCHAR)), 's$', ''), 'fall', 'autumn') AS normalized_value)
);
COMMENT ON MACRO one_of IS 'The item of choices that matches given, ignoring case and a plural s, or an error that lists the choices.';

CREATE MACRO city_called(given) AS (
    SELECT coalesce(
        min(candidate_id) FILTER (candidate_id = given::VARCHAR),
        CASE WHEN count(*) FILTER (is_match) = 1 THEN min(candidate_id) FILTER (is_match) END,
        error(concat(
            '''', given, ''' names no single city. Choose from ',
            string_agg(candidate_id, ', ' ORDER BY candidate_id), '.'
        ))
    )
    FROM (
        SELECT candidate_id, lower(trim(given::VARCHAR)) IN (lower(candidate_id), lower(candidate_name)) AS is_match
        FROM (SELECT city AS candidate_id, name AS candidate_name FROM cities)
    )
);
COMMENT ON MACRO city_called IS 'The id of the city with this directory name or display name, ignoring case.';

CREATE MACRO is_called(own_id, own_name, given) AS own_id = given::VARCHAR OR lower(own_name) = lower(trim(given::VARCHAR));
COMMENT ON MACRO is_called IS 'Whether given equals own_id or, ignoring case, own_name.';

CREATE MACRO found(matches, what, given, listed_in) AS
    CASE WHEN matches > 0 THEN true
    ELSE error(concat('The city has no ', what, ' ''', given, '''. They are listed in ', listed_in, '.')) END;
COMMENT ON MACRO found IS 'True if matches > 0; otherwise an error that names listed_in, the table of valid values.';
