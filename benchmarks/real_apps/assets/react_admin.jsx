import { createRoot } from 'react-dom/client'
import {
  Admin, AutocompleteInput, BooleanInput, Create, DataTable, DateInput, Edit, List, NumberInput, ReferenceInput,
  Resource, SearchInput, SelectInput, Show, SimpleForm, SimpleShowLayout, TextField, TextInput,
} from 'react-admin'
import jsonServerProvider from 'ra-data-json-server'

const buildList = columns => (
  <List filters={[<SearchInput source="q" alwaysOn />]}>
    <DataTable>{columns.map(source => <DataTable.Col key={source} source={source} />)}</DataTable>
  </List>
)

const buildResource = (name, columns, inputs) => {
  const form = <SimpleForm>{inputs}</SimpleForm>
  return <Resource name={name} list={buildList(columns)} create={<Create>{form}</Create>} edit={<Edit>{form}</Edit>} />
}

const buildChoices = (...names) => names.map(name => ({ id: name.toLowerCase(), name }))

const ROLES = [{ id: 'viewer', name: 'Viewer' }, { id: 'admin', name: 'Administrator' }]
const LEAD_STATUSES = buildChoices('Inactive', 'Active', 'Active partner', 'Lost')
const SHIPMENT_STATUSES = buildChoices('Packed', 'Shipped', 'Partly shipped', 'Returned')

const accountPage = (
  <Show>
    <SimpleShowLayout><TextField source="name" /><TextField source="city" /><TextField source="balance" /></SimpleShowLayout>
  </Show>
)

createRoot(document.getElementById('root')).render(
  <Admin dataProvider={jsonServerProvider(location.origin)} disableTelemetry>
    {buildResource('customers', ['name', 'city'], <><TextInput source="name" /><TextInput source="city" /></>)}
    {buildResource('users', ['name', 'role'], <><TextInput source="name" /><SelectInput source="role" choices={ROLES} /></>)}
    {buildResource('leads', ['name', 'city', 'status'], <>
      <TextInput source="name" /><TextInput source="city" />
      <SelectInput source="status" choices={LEAD_STATUSES} /><BooleanInput source="newsletter" />
    </>)}
    {buildResource('contacts', ['name', 'city'], <><TextInput source="name" /><TextInput source="city" /></>)}
    {buildResource('products', ['name'], <TextInput source="name" />)}
    {buildResource('orders', ['reference', 'quantity', 'delivery'], <>
      <TextInput source="reference" />
      <ReferenceInput source="product_id" reference="products"><AutocompleteInput /></ReferenceInput>
      <NumberInput source="quantity" /><DateInput source="delivery" />
    </>)}
    {buildResource('shipments', ['name', 'status'], <>
      <TextInput source="name" /><SelectInput source="status" choices={SHIPMENT_STATUSES} />
    </>)}
    <Resource name="accounts" list={buildList(['name', 'city'])} show={accountPage} />
  </Admin>,
)
